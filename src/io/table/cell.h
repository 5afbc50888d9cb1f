/* What one cell of a table holds. */
#ifndef CASTOR_IO_TABLE_CELL_H
#define CASTOR_IO_TABLE_CELL_H

#include <stdbool.h>

typedef enum {
    CELL_EMPTY,
    CELL_NUMBER,
    CELL_MISSING,   /* a mark such as NA or #DIV/0! */
    CELL_MALFORMED, /* begins like a number, as "12%" does */
    CELL_WORD
} cell_kind;

/* What a number shows of its file's decimal mark. 1.234 and 1,234 leave a doubt, since their mark
 * may group thousands. */
typedef enum {
    MARK_NONE,
    MARK_POINT,
    MARK_COMMA,
    MARK_DOUBTFUL_POINT,
    MARK_DOUBTFUL_COMMA,
    MARK_KINDS
} cell_mark;

enum { CELL_NUMBER_BYTES = 400 }; /* any double, written out in full */

typedef struct {
    cell_kind kind;
    cell_mark mark;
    char number[CELL_NUMBER_BYTES]; /* as C writes it; a doubtful mark is taken as decimal */
} cell;

/* `text` is terminated, and is what the CSV parser found between the delimiters. */
void cell_classify(cell *out, const char *text);

/* Whether the text stands for a value that is not known. An infinity or an error does not, and
 * among words only what no category is likely to be called does. */
bool cell_is_absent(const char *text, bool among_words);

#endif
