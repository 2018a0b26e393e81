#include "userspace/input/rows/xml_row.h"

#include <ctype.h>
#include <libxml/xpathInternals.h>
#include <stdlib.h>
#include <string.h>

/* Of one path on one row: far more than a visit to each node of the largest. */
enum { STEP_LIMIT = 50000000 };

static void ignore_error(void *context, xml_error *cause)
{
	(void)context, (void)cause;
}

static void ignore_message(void *context, const char *format, ...)
{
	(void)context, (void)format;
}

static bool is_name_byte(char byte)
{
	return isalnum((unsigned char)byte) || byte & 0x80 || byte == '_' || byte == '-' || byte == '.';
}

/* Elements lose their namespaces as they are read, so a path must lose its prefixes. */
static void drop_prefixes(char *path)
{
	char *to = path, quote = '\0', previous = '\0';

	for (const char *from = path; *from; from++) {
		char byte = *from;

		if (byte == quote)
			quote = '\0';
		else if (!quote && (byte == '\'' || byte == '"'))
			quote = byte;
		if (!quote && byte == ':' && from[1] != ':' && previous != ':')
			while (to > path && is_name_byte(to[-1]))
				to--;
		else
			*to++ = byte;
		previous = byte;
	}
	*to = '\0';
}

static bool refuse_path(const struct schema_column *column, struct error *error)
{
	return error_set(error, ERROR_USAGE, "the PATH of column '%s' is not XPath 1.0, or takes too long: %s",
			 column->name, column->path);
}

bool xml_row_start(struct xml_row *row, const struct schema *declared, struct error *error)
{
	/* An unknown function is printed through this, whatever the context's own handler. */
	xmlSetGenericErrorFunc(NULL, ignore_message);
	row->context = xmlXPathNewContext(NULL);
	if (!row->context)
		return error_no_memory(error);
	row->context->error = ignore_error;
	row->context->opLimit = STEP_LIMIT;
	for (size_t i = 0; declared && i < declared->count; i++) {
		if (!declared->columns[i].path)
			continue;

		char *path = strdup(declared->columns[i].path);

		if (!path)
			return error_no_memory(error);
		drop_prefixes(path);
		row->paths[i] = xmlXPathCtxtCompile(row->context, (const xmlChar *)path);
		free(path);
		if (!row->paths[i])
			return refuse_path(&declared->columns[i], error);
	}
	return true;
}

/* Takes over the text. An empty one is NULL, as in CSV. */
static bool set_field(struct xml_row *row, size_t column, xmlChar *text, struct error *error)
{
	if (!text)
		return error_no_memory(error);
	row->texts[column] = text;
	row->fields[column] = field_trimmed(field_of(FIELD_TEXT, (const char *)text, strlen((const char *)text)));
	if (!row->fields[column].length)
		row->fields[column].form = FIELD_ABSENT;
	return true;
}

/* libxml2 would round a number to 15 digits. */
static xmlChar *text_of(xmlXPathObject *result)
{
	char text[VALUE_TEXT_SIZE] = "";

	if (result->type != XPATH_NUMBER)
		return xmlXPathCastToString(result);
	if (__builtin_isfinite(result->floatval))
		value_format(&(struct value){ .type = TYPE_FLOAT, .real = result->floatval }, text);
	return xmlCharStrdup(text);
}

static bool take_path(struct xml_row *row, const struct schema *declared, size_t column, xmlNode *element,
		      struct error *error)
{
	row->context->doc = element->doc;
	row->context->node = element;
	row->context->opCount = 0;

	xmlXPathObject *result = xmlXPathCompiledEval(row->paths[column], row->context);

	if (!result)
		return refuse_path(&declared->columns[column], error);

	bool good = set_field(row, column, text_of(result), error);

	xmlXPathFreeObject(result);
	return good;
}

/* The attributes come first, then the child elements. libxml2 lays out both alike as far as this reads them. */
static xmlNode *next_member(xmlNode *element, xmlNode *member)
{
	if (!member && element->properties)
		return (xmlNode *)element->properties;
	if (member && member->type == XML_ELEMENT_NODE)
		return xmlNextElementSibling(member);
	return member && member->next ? member->next : xmlFirstElementChild(element);
}

static bool take_named(struct xml_row *row, const struct schema *declared, size_t column, xmlNode *element,
		       struct error *error)
{
	const char *choices[FIELD_NAME_CHOICES];
	size_t count = field_names_choices(declared, column, choices);

	for (size_t i = 0; i < count; i++)
		for (xmlNode *member = NULL; (member = next_member(element, member));)
			if (field_names_alike((const char *)member->name, choices[i]))
				return set_field(row, column, xmlXPathCastNodeToString(member), error);
	return true;
}

static bool take_members(struct xml_row *row, struct records *records, xmlNode *element, struct error *error)
{
	for (xmlNode *member = NULL; (member = next_member(element, member));) {
		size_t place;

		if (!field_names_add(&records->field_names, (const char *)member->name, records->text->bytes.name,
				     &place, error) ||
		    (!row->texts[place] && !set_field(row, place, xmlXPathCastNodeToString(member), error)))
			return false;
	}
	return true;
}

static void clear(struct xml_row *row, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		xmlFree(row->texts[i]);
		row->texts[i] = NULL;
		row->fields[i] = (struct input_field){ 0 };
	}
}

bool xml_row_take(struct xml_row *row, struct records *records, xmlNode *element, struct error *error)
{
	const struct schema *declared = records->declared;

	clear(row, records_width(records));
	if (!declared)
		return take_members(row, records, element, error);
	for (size_t i = 0; i < declared->count; i++)
		if (!(row->paths[i] ? take_path : take_named)(row, declared, i, element, error))
			return false;
	return true;
}

void xml_row_free(struct xml_row *row)
{
	clear(row, SCHEMA_COLUMN_LIMIT);
	for (size_t i = 0; i < SCHEMA_COLUMN_LIMIT; i++)
		xmlXPathFreeCompExpr(row->paths[i]);
	xmlXPathFreeContext(row->context);
}
