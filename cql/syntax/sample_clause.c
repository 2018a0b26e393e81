#include "cql/syntax/sample_clause.h"

#include "cql/syntax/expression.h"
#include "cql/syntax/window_clause.h"

/* percentage := number %
 * Returns it as a fraction, above 0 and at most `most`. */
static double parse_percentage(struct token_reader *reader, const char *subject, double most)
{
	const struct token *number = reader->token;

	if (number->kind != TOKEN_NUMBER)
		reader_unexpected(reader, "a percentage, such as 5%");
	reader_take(reader);
	if (!reader_accept(reader, "%") && !reader_accept(reader, "PERCENT"))
		reader_unexpected(reader, "'%'");

	double percent = number->value.type == TYPE_FLOAT ? number->value.real : (double)number->value.integer;

	if (percent <= 0 || percent > most)
		reader_fail(reader, reader_since(reader, number->span), "%s takes more than 0%% and at most %.9g%%",
			    subject, most);
	return percent / 100;
}

/* rate := 1 IN count | percentage
 * Weights are whole numbers, so a percentage is rounded up to one in a whole number. */
static uint32_t parse_rate(struct token_reader *reader)
{
	const struct token *first = reader->token;
	double one_in;

	if (first->kind != TOKEN_NUMBER)
		reader_unexpected(reader, "a rate, such as 1 IN 100, 1% or WITHIN 5%");
	if (token_is(first + 1, "IN")) {
		if (reader_expect_count(reader) != 1)
			reader_fail(reader, first->span, "a sample is 1 IN n, or a percentage");
		reader_take(reader);
		one_in = (double)reader_expect_count(reader);
	} else {
		one_in = (1 + 1e-12) / parse_percentage(reader, "SAMPLE", 100);
	}
	if (one_in < 1 || one_in >= SAMPLE_RATE_LIMIT + 1)
		reader_fail(reader, reader_since(reader, first->span), "a sample takes from 1 IN 1 to 1 IN %d",
			    SAMPLE_RATE_LIMIT);
	return (uint32_t)one_in;
}

/* sample := [SAMPLE (rate | WITHIN percentage) [CONFIDENCE percentage]] */
void sample_clause_parse(struct token_reader *reader, struct ast_source *source)
{
	struct span first = reader->token->span;

	if (sample_is_asked(&source->sample) || !reader_accept(reader, "SAMPLE"))
		return;
	if (reader_accept(reader, "WITHIN"))
		source->sample.within = parse_percentage(reader, "WITHIN", 100);
	else
		source->sample.one_in = parse_rate(reader);
	if (token_is(reader->token, "CONFIDENCE") && reader->token[1].kind == TOKEN_NUMBER) {
		reader_take(reader);
		source->sample.confidence = parse_percentage(reader, "CONFIDENCE", 99.99999);
	}
	source->sample_span = reader_since(reader, first);
}

/* method := (CONCISE | COUNTING | HISTOGRAM | WAVELET) ( count ) */
static void parse_method(struct token_reader *reader, struct ast_synopsis *synopsis)
{
	while (synopsis->kind < SYNOPSIS_KINDS && !reader_accept(reader, synopsis_kind_name(synopsis->kind)))
		synopsis->kind++;
	if (synopsis->kind == SYNOPSIS_KINDS)
		reader_unexpected(reader, "CONCISE, COUNTING, HISTOGRAM or WAVELET");
	reader_expect(reader, "(");
	synopsis->size = reader_expect_count(reader);
	if (synopsis->size < 1 || synopsis->size > SYNOPSIS_SIZE_LIMIT)
		reader_fail(reader, reader->token[-1].span, "a synopsis keeps from 1 to %d entries",
			    SYNOPSIS_SIZE_LIMIT);
	reader_expect(reader, ")");
}

/* synopsis := ON name [window] sample ( name, ... ) [WEIGHT name] [USING method] */
struct ast_synopsis *sample_clause_parse_synopsis(struct token_reader *reader)
{
	struct ast_synopsis *synopsis = arena_new(reader->arena, struct ast_synopsis, 1);

	reader_expect(reader, "ON");
	synopsis->source.span = reader->token->span;
	synopsis->source.name = reader_expect_name(reader, "a stream")->text;
	if (token_is(reader->token, "["))
		synopsis->source.window = window_clause_parse(reader);
	sample_clause_parse(reader, &synopsis->source);
	if (!reader_accept(reader, "("))
		reader_unexpected(reader, "the columns to keep, such as (len)");
	do
		arena_append(reader->arena, synopsis->columns, synopsis->column_count, expression_parse_column(reader));
	while (reader_accept(reader, ","));
	if (!reader_accept(reader, ")"))
		reader_unexpected(reader, "',' or ')'; for an expression, name it in a view");
	if (reader_accept(reader, "WEIGHT"))
		synopsis->weight = expression_parse_column(reader);
	if (reader_accept(reader, "USING"))
		parse_method(reader, synopsis);
	return synopsis;
}
