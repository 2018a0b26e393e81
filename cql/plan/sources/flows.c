/* `flows` as a source: a subquery over `packets`. */
#include "cql/plan/sources/source_type.h"
#include "cql/syntax/parser.h"

static const char flows[] =
	"RSTREAM(SELECT iface, direction, src_ip, dst_ip, proto, src_port, dst_port, COUNT(*) AS packets,"
	" SUM(len) AS bytes, SUM(ip_len) AS ip_bytes, MIN(ts) AS first_ts, MAX(ts) AS last_ts,"
	" BIT_OR(tcp_flags) AS tcp_flags FROM packets [TUMBLE 1s] GROUP BY ALL)";

/* The user has never seen that text, so a message about any part of it points at the name `flows`. */
static void resolve(struct scope *scope, struct source *source, const struct ast_source *ast)
{
	struct compiler *compiler = scope->compiler;
	const char *text = compiler->text;
	const struct ast_script *script = parse_script(compiler->arena, flows, sizeof flows - 1, compiler->error);

	if (!script)
		compiler_abandon(compiler);
	compiler->text = flows;
	compiler->built_in_span = &ast->span;

	const struct body *body = resolve_body(compiler, scope->context, NULL, script->query);

	compiler->text = text;
	compiler->built_in_span = NULL;
	subquery_resolve(compiler, source, body, ast->window.kind != WINDOW_NONE);
}

const struct source_type flows_source = { .resolve = resolve };
