#include "io/table/cell.h"

#include <stdbool.h>
#include <string.h>
#include <strings.h>

#include "base/util.h"

#define DIGITS "0123456789"
#define MINUS_SIGN "\xe2\x88\x92"

/* Spaces, and no-break spaces in UTF-8, which text pasted from a web page brings along. */
static const char *skip_blanks(const char *text) {
    for (;;) {
        text += strspn(text, " \t");
        if (strncmp(text, "\xc2\xa0", 2) != 0)
            return text;
        text += 2;
    }
}

static bool is_one_of(const char *text, const char *const *words, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (strncasecmp(text, words[i], strlen(words[i])) == 0 &&
            !*skip_blanks(text + strlen(words[i])))
            return true;
    return false;
}

/* The length of a mark that is followed by exactly three digits, or 0. */
static size_t group_mark_length(const char *text) {
    static const char *const marks[] = {",", ".", " ", "'", "\xc2\xa0", "\xe2\x80\xaf"};
    for (size_t i = 0; i < COUNT_OF(marks); i++) {
        size_t length = *text == *marks[i] ? strlen(marks[i]) : 0;
        if (length && strncmp(text, marks[i], length) == 0 && strspn(text + length, DIGITS) == 3)
            return length;
    }
    return 0;
}

static void copy_digits(char **to, const char **from) {
    while (**from >= '0' && **from <= '9')
        *(*to)++ = *(*from)++;
}

/* Copies the digits before the decimal mark, and returns what their grouping shows. */
static cell_mark copy_whole_part(char **to, const char **from) {
    const char *first = *from;
    copy_digits(to, from);
    const char *mark = *from;
    size_t length =
        mark > first && mark - first <= 3 && *first != '0' ? group_mark_length(mark) : 0;
    if (!length)
        return MARK_NONE;
    bool is_point = *mark == '.', is_comma = *mark == ',';
    const char *after = mark + length + 3;
    if ((is_point || is_comma) && *after != '.' && *after != ',') {
        if (*after == 'e' || *after == 'E')
            return MARK_NONE;
        return is_point ? MARK_DOUBTFUL_POINT : MARK_DOUBTFUL_COMMA;
    }
    while (strncmp(*from, mark, length) == 0 && group_mark_length(*from)) {
        *from += length;
        copy_digits(to, from);
    }
    return is_point ? MARK_COMMA : is_comma ? MARK_POINT : MARK_NONE;
}

static bool copy_number(cell *out, const char *text) {
    char *to = out->number;
    if (*text == '-' || *text == '+') {
        *to++ = *text++;
    } else if (strncmp(text, MINUS_SIGN, strlen(MINUS_SIGN)) == 0) {
        *to++ = '-';
        text += strlen(MINUS_SIGN);
    }
    const char *start = to;
    out->mark = copy_whole_part(&to, &text);
    if (*text == '.' || *text == ',') {
        cell_mark decimal = *text++ == '.' ? MARK_POINT : MARK_COMMA;
        if (out->mark == MARK_NONE)
            out->mark = decimal;
        else if (out->mark != decimal && out->mark < MARK_DOUBTFUL_POINT)
            return false;
        *to++ = '.';
        copy_digits(&to, &text);
    }
    if (to == start || (to == start + 1 && *start == '.'))
        return false;
    if (*text == 'e' || *text == 'E') {
        *to++ = *text++;
        if (*text == '-' || *text == '+')
            *to++ = *text++;
        if (!strspn(text, DIGITS))
            return false;
        copy_digits(&to, &text);
    }
    *to = '\0';
    return !*skip_blanks(text);
}

bool cell_is_absent(const char *text, bool among_words) {
    static const char *const always[] = {"", "na", "n/a", "<na>", "#n/a", "nan", "null"};
    static const char *const numeric[] = {"n.a.", "-nan", "none", "-", "--", "?", ".", "missing"};
    text = skip_blanks(text);
    return is_one_of(text, always, COUNT_OF(always)) ||
           (!among_words && is_one_of(text, numeric, COUNT_OF(numeric)));
}

static cell_kind kind_of_text(const char *text) {
    static const char *const ends[] = {"inf", "-inf", "+inf", "infinity", "-infinity"};
    bool spreadsheet_error = *text == '#' && strpbrk(text, "!?");
    if (spreadsheet_error || cell_is_absent(text, false) || is_one_of(text, ends, COUNT_OF(ends)))
        return CELL_MISSING;
    return strspn(text + strspn(text, "+-.,$(<>'="), DIGITS) ? CELL_MALFORMED : CELL_WORD;
}

void cell_classify(cell *out, const char *text) {
    static const char *const truths[] = {"false", "true"};
    text = skip_blanks(text);
    out->kind = CELL_NUMBER;
    if (strnlen(text, CELL_NUMBER_BYTES) < CELL_NUMBER_BYTES && copy_number(out, text))
        return;
    out->mark = MARK_NONE;
    if (is_one_of(text, truths, COUNT_OF(truths)))
        memcpy(out->number, is_one_of(text, truths, 1) ? "0" : "1", 2);
    else
        out->kind = *text ? kind_of_text(text) : CELL_EMPTY;
}
