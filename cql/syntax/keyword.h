/* Decides whether a word is a keyword or a name. Only NOT, NULL, TRUE and FALSE are never a column's name; the other
 * keywords are one wherever the tokens after them leave no doubt. */
#pragma once

#include "cql/syntax/lexer.h"

/* Where an operand must start: whether this token is a name, and not a keyword. */
bool keyword_is_column_name(const struct token *token);
/* For CASE, DISTINCT and ALL: whether no operand follows, so that the word is a column's name. */
bool keyword_stands_alone(const struct token *token);
/* After an item of SELECT: whether this token is its alias. */
bool keyword_is_item_alias(const struct token *token);
/* After a source: whether this token is its alias. */
bool keyword_is_source_alias(const struct token *token);
/* Where a source must start: whether this token is its name. */
bool keyword_is_source_name(const struct token *token);
/* For an alias without AS: whether it was more likely meant as a keyword, and would then silently do nothing. */
bool keyword_is_doubtful_item_alias(const struct token *token);
/* The same for a source's. One that qualifies a column, anywhere from the `first` token on, is surely a name. */
bool keyword_is_doubtful_source_alias(const struct token *first, const struct token *token);
