#include "userspace/whois/parsing_tree.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <libxml/parser.h>
#include <search.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

__asm__(".pushsection .rodata\n"
	"whois_trees_text: .incbin \"dist/whois-trees.xml\"\n"
	".byte 0\n"
	".popsection");
extern const char whois_trees_text[] __attribute__((visibility("hidden")));

enum { RULE_LIMIT = 4096, USE_LIMIT = 64 };

#define CONDITIONS " is begins contains unless "
#define FILLING CONDITIONS "value before part except form "
#define for_each_child(child, parent)                                                                                  \
	for (xmlNode *child = xmlFirstElementChild(parent); child; child = xmlNextElementSibling(child))

/* An error in the XML, or a lack of memory, longjmps to `out`. */
struct loader {
	struct whois_tree *tree;
	const char *path;
	xmlNode *root;
	const char *objects[WHOIS_OBJECT_LIMIT];
	size_t rules, yields, uses;
	struct error *error;
	jmp_buf out;
};

const char *whois_default_trees(void)
{
	return whois_trees_text;
}

/* Normalises a keyword, because registries differ mostly in case and punctuation: Org-Name, OrgName, org name. */
static void fold(const char *keyword, char folded[WHOIS_KEYWORD_SIZE])
{
	size_t length = 0;

	for (; *keyword && length + 1 < WHOIS_KEYWORD_SIZE; keyword++)
		if (*keyword != ' ' && *keyword != '-' && *keyword != '_' && *keyword != '.')
			folded[length++] = *keyword >= 'A' && *keyword <= 'Z' ? *keyword - 'A' + 'a' : *keyword;
	folded[length] = '\0';
}

const struct whois_keyword *whois_tree_find(const struct whois_tree *tree, const char *keyword)
{
	char folded[WHOIS_KEYWORD_SIZE];
	ENTRY *entry;

	fold(keyword, folded);
	hsearch_r((ENTRY){ .key = folded, .data = NULL }, FIND, &entry, tree->keywords);
	return entry ? entry->data : NULL;
}

static bool begins_with(const char *value, const char *start)
{
	return !strncasecmp(value, start, strlen(start));
}

bool whois_condition_holds(const struct whois_condition *condition, const char *value)
{
	return (!condition->is || !strcasecmp(value, condition->is)) &&
	       (!condition->begins || begins_with(value, condition->begins)) &&
	       (!condition->contains || strcasestr(value, condition->contains)) &&
	       (!condition->unless || !begins_with(value, condition->unless));
}

__attribute__((noreturn, format(printf, 3, 4))) static void refuse(struct loader *loader, const xmlNode *element,
								   const char *format, ...)
{
	char cause[512];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(cause, sizeof cause, format, arguments);
	va_end(arguments);
	error_set(loader->error, ERROR_USAGE, "%s, line %ld: %s", loader->path, xmlGetLineNo(element), cause);
	longjmp(loader->out, 1);
}

static const char *name_of(const xmlNode *element)
{
	return (const char *)element->name;
}

static bool is_named(const xmlNode *element, const char *name)
{
	return !strcmp(name_of(element), name);
}

__attribute__((noreturn)) static void refuse_element(struct loader *loader, const xmlNode *element)
{
	refuse(loader, element, "<%s> does not belong in <%s>", name_of(element), name_of(element->parent));
}

/* Refuses any attribute that is not in `names`, a list with a space before and after each name. */
static void allow(struct loader *loader, const xmlNode *element, const char *names)
{
	for (const xmlAttr *each = element->properties; each; each = each->next)
		if (!strstr(names, arena_format(&loader->tree->arena, " %s ", (const char *)each->name)))
			refuse(loader, element, "<%s> has no attribute '%s'", name_of(element),
			       (const char *)each->name);
}

/* The attribute's value, or NULL. With no DTD, an attribute has at most one text node. */
static char *attribute(struct loader *loader, const xmlNode *element, const char *name)
{
	const xmlAttr *found = xmlHasProp(element, (const xmlChar *)name);
	const char *text = found && found->children ? (const char *)found->children->content : NULL;

	if (found && (!text || !*text))
		refuse(loader, element, "'%s' is empty", name);
	return text ? arena_text(&loader->tree->arena, text, strlen(text)) : NULL;
}

static char *required(struct loader *loader, const xmlNode *element, const char *name)
{
	char *text = attribute(loader, element, name);

	if (!text)
		refuse(loader, element, "<%s> needs the attribute '%s'", name_of(element), name);
	return text;
}

/* The index of the attribute's value in `choices`, which are separated by ", "; 0 if it is absent. */
static int choice(struct loader *loader, const xmlNode *element, const char *name, const char *choices)
{
	const char *text = attribute(loader, element, name), *at = choices;

	for (int place = 0; text; place++) {
		size_t length = strcspn(at, ",");

		if (length == strlen(text) && !strncmp(at, text, length))
			return place;
		if (!at[length])
			refuse(loader, element, "'%s' is one of %s, not '%s'", name, choices, text);
		at += length + 2;
	}
	return 0;
}

static char *content(struct loader *loader, xmlNode *element)
{
	const xmlNode *child = element->children;
	const char *text = child && !child->next && child->content ? (const char *)child->content : "";
	size_t length;

	text += strspn(text, " \t\r\n");
	for (length = strlen(text); length && isspace((unsigned char)text[length - 1]);)
		length--;
	if (!length || length >= WHOIS_KEYWORD_SIZE)
		refuse(loader, element, "<%s> must hold text alone, of 1 to %d bytes", name_of(element),
		       WHOIS_KEYWORD_SIZE - 1);
	return arena_text(&loader->tree->arena, text, length);
}

static struct whois_condition read_condition(struct loader *loader, const xmlNode *element)
{
	return (struct whois_condition){ .is = attribute(loader, element, "is"),
					 .begins = attribute(loader, element, "begins"),
					 .contains = attribute(loader, element, "contains"),
					 .unless = attribute(loader, element, "unless") };
}

static const regex_t *compile(struct loader *loader, const xmlNode *element, const char *text, int flags)
{
	struct whois_tree *tree = loader->tree;
	struct whois_expression *expression = arena_new(&tree->arena, struct whois_expression, 1);
	int failure = regcomp(&expression->regex, text, REG_EXTENDED | flags);
	char cause[128];

	if (failure) {
		regerror(failure, &expression->regex, cause, sizeof cause);
		refuse(loader, element, "bad pattern: %s", cause);
	}
	expression->next = tree->expressions;
	tree->expressions = expression;
	return &expression->regex;
}

static xmlNode *find_named(struct loader *loader, const char *kind, const char *name)
{
	for_each_child(child, loader->root)
		if (is_named(child, kind) && !strcmp(required(loader, child, "name"), name))
			return child;
	return NULL;
}

static const regex_t *compile_form(struct loader *loader, xmlNode *user, const char *name)
{
	xmlNode *form = find_named(loader, "form", name);

	if (!form)
		refuse(loader, user, "there is no form named '%s'", name);
	allow(loader, form, " name ");
	return compile(loader, form, content(loader, form), REG_ICASE | REG_NOSUB);
}

static void add_rule(struct loader *loader, xmlNode *element, struct whois_rule rule)
{
	struct whois_tree *tree = loader->tree;
	char *folded = arena_allocate(&tree->arena, WHOIS_KEYWORD_SIZE);
	ENTRY *entry;

	if (++loader->rules > RULE_LIMIT)
		refuse(loader, element, "a tree has at most %d keywords", RULE_LIMIT);
	fold(content(loader, element), folded);
	hsearch_r((ENTRY){ .key = folded, .data = arena_new(&tree->arena, struct whois_keyword, 1) }, ENTER, &entry,
		  tree->keywords);

	struct whois_keyword *keyword = entry->data;

	rule.rank = rule.action == WHOIS_YIELDS ? ++loader->yields : loader->rules;
	if (loader->yields > WHOIS_YIELD_LIMIT)
		refuse(loader, element, "a tree has at most %d <yields>", WHOIS_YIELD_LIMIT);
	rule.condition = read_condition(loader, element);
	rule.value = attribute(loader, element, "value");
	rule.before = attribute(loader, element, "before");
	rule.part = choice(loader, element, "part", "whole, name, handle, spelled, before-street");
	rule.adjacent = choice(loader, element, "adjacent", "no, yes");

	const char *except = attribute(loader, element, "except"), *form = attribute(loader, element, "form");

	rule.form = form ? compile_form(loader, element, form) : NULL;
	rule.except = except ? compile(loader, element, except, REG_ICASE | REG_NOSUB) : NULL;
	arena_append(&tree->arena, keyword->rules, keyword->count, rule);
}

static void read_keyword(struct loader *loader, xmlNode *element, size_t slot)
{
	const struct whois_tree *tree = loader->tree;
	const char *place = attribute(loader, element, "in");
	int scope = !place ? tree->scope : !strcmp(place, "record") ? WHOIS_IN_RECORD : 0;

	allow(loader, element, slot ? FILLING "in " : FILLING);
	while (place && scope >= 0 && (size_t)scope < tree->object_count && strcmp(loader->objects[scope], place) != 0)
		scope++;
	if (scope != (int)tree->object_count)
		add_rule(loader, element, (struct whois_rule){ .action = WHOIS_FILLS, .scope = scope, .slot = slot });
	/* A subtree may be shared with trees that lack the object. */
	else if (!is_named(element->parent->parent, "subtree"))
		refuse(loader, element, "the tree has no <object> named '%s'", place);
}

static void read_node(struct loader *loader, xmlNode *element)
{
	struct whois_tree *tree = loader->tree;
	size_t slot = tree->node_count++;
	struct whois_node *node = &tree->slots[slot];

	if (slot == WHOIS_NODE_LIMIT)
		refuse(loader, element, "a tree has at most %d nodes", WHOIS_NODE_LIMIT);
	allow(loader, element, slot ? " name type list " : " name type ");
	node->name = required(loader, element, "name");
	node->type = choice(loader, element, "type", "text, word, host, country, date, asn, prefix");
	node->list = choice(loader, element, "list", "no, yes");
	if (node->list && node->type >= WHOIS_DATE)
		refuse(loader, element, "a list cannot be of dates, AS numbers or prefixes");
	for (size_t i = 0; i < slot; i++)
		if (!strcasecmp(tree->slots[i].name, node->name))
			refuse(loader, element, "the tree has two nodes named '%s'", node->name);
	if (!xmlFirstElementChild(element))
		refuse(loader, element, "the node '%s' has no <keyword>", node->name);
	for_each_child(child, element) {
		if (is_named(child, "keyword")) {
			read_keyword(loader, child, slot);
		} else if (is_named(child, "spelling")) {
			allow(loader, child, " of ");
			arena_append(&tree->arena, node->spellings, node->spelling_count,
				     { .text = content(loader, child), .of = required(loader, child, "of") });
		} else {
			refuse_element(loader, child);
		}
	}
}

static void read_object(struct loader *loader, xmlNode *element, int object)
{
	struct whois_tree *tree = loader->tree;
	size_t slot = tree->node_count + object;

	allow(loader, element, " name by ");
	tree->slots[slot].name = loader->objects[object];
	tree->slots[slot].type = choice(loader, element, "by", "handle, prefix") ? WHOIS_PREFIX : WHOIS_WORD;
	if (tree->slots[slot].type == WHOIS_PREFIX && tree->slots[0].type != WHOIS_PREFIX)
		refuse(loader, element, "an object is found by prefix only in a tree whose key is a prefix");
	for_each_child(child, element) {
		bool opens = is_named(child, "opens"), reference = is_named(child, "reference");

		if (!opens && !reference && !is_named(child, "id"))
			refuse_element(loader, child);
		allow(loader, child, opens ? CONDITIONS "adjacent " : FILLING);
		add_rule(loader, child,
			 (struct whois_rule){ .action = opens ? WHOIS_OPENS : WHOIS_FILLS,
					      .scope = reference ? tree->scope : object,
					      .slot = slot });
	}
}

static void read_pattern(struct loader *loader, xmlNode *element)
{
	struct whois_tree *tree = loader->tree;
	struct whois_pattern pattern = { .contains = required(loader, element, "contains") };
	char *keywords = required(loader, element, "keywords"), *rest;
	size_t count = 0;

	allow(loader, element, " contains keywords ");
	for (char *word = strtok_r(keywords, " ", &rest); word; word = strtok_r(NULL, " ", &rest), count++)
		if (count < WHOIS_GROUP_LIMIT)
			pattern.keywords[count] = word;
	pattern.regex = compile(loader, element, content(loader, element), 0);
	arena_append(&tree->arena, tree->patterns, tree->pattern_count, pattern);
	if (count > WHOIS_GROUP_LIMIT || count != pattern.regex->re_nsub)
		refuse(loader, element, "<line> needs a keyword for each group, and has at most %d", WHOIS_GROUP_LIMIT);
}

/* Lists the children of a tree, replacing each <use> with the children of its subtree. */
static void flatten(struct loader *loader, xmlNode *parent, xmlNode ***parts, size_t *count)
{
	for_each_child(child, parent) {
		if (!is_named(child, "use")) {
			arena_append(&loader->tree->arena, *parts, *count, child);
			continue;
		}
		allow(loader, child, " subtree ");

		const char *name = required(loader, child, "subtree");
		xmlNode *subtree = find_named(loader, "subtree", name);

		if (!subtree)
			refuse(loader, child, "there is no subtree named '%s'", name);
		if (++loader->uses > USE_LIMIT)
			refuse(loader, child, "'%s' uses itself, or the tree has over %d <use>", name, USE_LIMIT);
		allow(loader, subtree, " name ");
		flatten(loader, subtree, parts, count);
	}
}

static void read_part(struct loader *loader, xmlNode *element)
{
	static const char *const actions[] = {
		[WHOIS_FOREIGN] = "foreign", [WHOIS_SKIPS] = "skip", [WHOIS_YIELDS] = "yields"
	};
	struct whois_tree *tree = loader->tree;

	for (enum whois_action action = WHOIS_FOREIGN; action <= WHOIS_YIELDS; action++) {
		if (is_named(element, actions[action])) {
			allow(loader, element, CONDITIONS);
			add_rule(loader, element, (struct whois_rule){ .action = action, .scope = WHOIS_IN_RECORD });
			return;
		}
	}
	if (is_named(element, "node")) {
		read_node(loader, element);
	} else if (is_named(element, "line")) {
		read_pattern(loader, element);
	} else if (is_named(element, "blank")) {
		allow(loader, element, CONDITIONS);
		if (!element->properties)
			refuse(loader, element, "<blank> needs a condition");
		arena_append(&tree->arena, tree->blanks, tree->blank_count, read_condition(loader, element));
	} else if (!is_named(element, "object")) {
		refuse_element(loader, element);
	}
}

static void read_tree(struct loader *loader, xmlNode *element)
{
	struct whois_tree *tree = loader->tree;
	xmlNode **parts = NULL, *objects[WHOIS_OBJECT_LIMIT];
	size_t count = 0, object_count = 0;

	allow(loader, element, " name in ");
	tree->scope = choice(loader, element, "in", "record, answer") ? WHOIS_IN_ANSWER : WHOIS_IN_RECORD;
	flatten(loader, element, &parts, &count);
	for (size_t i = 0; i < count; i++) {
		if (!is_named(parts[i], "object"))
			continue;
		if (object_count == WHOIS_OBJECT_LIMIT)
			refuse(loader, parts[i], "a tree has at most %d objects", WHOIS_OBJECT_LIMIT);
		loader->objects[object_count] = required(loader, parts[i], "name");
		objects[object_count++] = parts[i];
	}
	tree->object_count = object_count;
	for (size_t i = 0; i < count; i++)
		read_part(loader, parts[i]);
	if (!tree->node_count)
		refuse(loader, element, "the tree '%s' has no <node>", tree->name);
	for (size_t i = 0; i < object_count; i++)
		read_object(loader, objects[i], (int)i);
}

static bool read_document(struct loader *loader, xmlDoc *document)
{
	struct whois_tree *tree = loader->tree;

	if (setjmp(loader->out))
		return loader->error->kind ? false : error_no_memory(loader->error);

	const char *names = "";

	tree->arena.exhausted = &loader->out;
	loader->root = xmlDocGetRootElement(document);
	if (document->intSubset || !is_named(loader->root, "trees"))
		refuse(loader, loader->root, "the root must be <trees>, with no DOCTYPE");
	for_each_child(child, loader->root) {
		if (is_named(child, "tree"))
			names = arena_format(&tree->arena, "%s%s%s", names, *names ? ", " : "",
					     required(loader, child, "name"));
		else if (!is_named(child, "subtree") && !is_named(child, "form"))
			refuse_element(loader, child);
	}

	xmlNode *element = find_named(loader, "tree", tree->name);

	if (!element)
		return error_set(loader->error, ERROR_USAGE, "--type takes the name of a tree (%s), not '%s'",
				 *names ? names : "there is none", tree->name);
	read_tree(loader, element);
	return true;
}

static xmlDoc *parse(const char *path, struct error *error)
{
	enum { OPTIONS = XML_PARSE_NONET | XML_PARSE_NOERROR | XML_PARSE_NOWARNING | XML_PARSE_NOCDATA };

	if (!path) {
		xmlDoc *document = xmlReadDoc((const xmlChar *)whois_trees_text, NULL, NULL, OPTIONS);

		if (!document)
			error_no_memory(error);
		return document;
	}

	int fd = open(path, O_RDONLY | O_CLOEXEC);

	if (fd < 0) {
		error_system(error, errno, "cannot open %s", path);
		return NULL;
	}

	xmlDoc *document = xmlReadFd(fd, NULL, NULL, OPTIONS);
	const xmlError *cause = xmlGetLastError();

	if (!document && cause && cause->message)
		error_set(error, ERROR_USAGE, "%s, line %d: not XML: %.*s", path, cause->line,
			  (int)strcspn(cause->message, "\n"), cause->message);
	else if (!document)
		error_no_memory(error);
	close(fd);
	return document;
}

static void keep_quiet(void *context, const char *format, ...)
{
	(void)context;
	(void)format;
}

bool whois_tree_read(struct whois_tree *tree, const char *path, const char *name, struct error *error)
{
	struct loader loader = { .tree = tree, .path = path ? path : "the default trees", .error = error };

	*tree = (struct whois_tree){ .name = name, .keywords = calloc(1, sizeof *tree->keywords) };
	*error = (struct error){ 0 };
	if (!tree->keywords || !hcreate_r(2 * (size_t)RULE_LIMIT, tree->keywords))
		return error_no_memory(error);
	xmlSetGenericErrorFunc(NULL, keep_quiet); /* libxml2 prints a failed read whatever the options */

	xmlDoc *document = parse(path, error);
	bool good = document && read_document(&loader, document);

	tree->arena.exhausted = NULL;
	xmlFreeDoc(document);
	return good;
}

void whois_tree_free(struct whois_tree *tree)
{
	for (struct whois_expression *expression = tree->expressions; expression; expression = expression->next)
		regfree(&expression->regex);
	if (tree->keywords)
		hdestroy_r(tree->keywords);
	free(tree->keywords);
	arena_free(&tree->arena);
}
