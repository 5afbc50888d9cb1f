#include "io/text.h"

#include <errno.h>
#include <iconv.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#include "base/status.h"
#include "base/util.h"

/* The size of the contents in UTF-8, or -1 if they are not in this encoding. Unless `out` is NULL
 * it gets them. */
static ssize_t convert(unsigned char *out, const file_bytes *file, const char *encoding) {
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1)
        return -1;
    char piece[1 << 12], *from = (char *)file->data;
    ssize_t size = 0;
    for (size_t left = file->size; left > 0 && size >= 0;) {
        char *to = piece;
        size_t room = sizeof piece;
        bool valid = iconv(converter, &from, &left, &to, &room) != (size_t)-1 || errno == E2BIG;
        if (out)
            memcpy(out + size, piece, sizeof piece - room);
        size = valid && !memchr(piece, 0, sizeof piece - room) ? size + (to - piece) : -1;
    }
    sodium_memzero(piece, sizeof piece);
    iconv_close(converter);
    return size;
}

static bool starts_with(const file_bytes *file, const char *start, size_t length) {
    bool all = file->size >= length;
    for (size_t i = 0; all && i < length; i++)
        all = start[i] == '?' ? file->data[i] != 0 : file->data[i] == (unsigned char)start[i];
    return all;
}

castor_status text_to_utf8(file_bytes *file, const char **encoding) {
    /* The first that fits is taken. In a start, '?' is any byte but zero. */
    static const struct {
        char start[4];
        size_t length;
        const char *name;
    } encodings[] = {{"\xff\xfe", 4, "UTF-32"},
                     {{0, 0, '\xfe', '\xff'}, 4, "UTF-32"},
                     {"\xff\xfe", 2, "UTF-16"},
                     {"\xfe\xff", 2, "UTF-16"},
                     {{'?', 0, '?', 0}, 4, "UTF-16LE"},
                     {{0, '?', 0, '?'}, 4, "UTF-16BE"},
                     {"", 0, "UTF-8"},
                     {"", 0, "Windows-1252"},
                     {"", 0, "ISO-8859-1"}};
    *encoding = NULL;
    for (size_t i = 0; i < COUNT_OF(encodings); i++) {
        bool begins = starts_with(file, encodings[i].start, encodings[i].length);
        ssize_t size = begins ? convert(NULL, file, encodings[i].name) : -1;
        if (size < 0)
            continue;
        if (strcmp(encodings[i].name, "UTF-8") == 0)
            return CASTOR_OK;
        unsigned char *text = malloc((size_t)size + 1);
        if (!text)
            return FAIL_NO_MEMORY();
        convert(text, file, *encoding = encodings[i].name);
        file_unload(file);
        *file = (file_bytes){text, (size_t)size, false};
        return CASTOR_OK;
    }
    return FAIL(CASTOR_INVALID, "it is not text; export a sheet as CSV UTF-8");
}

size_t text_mark_length(const unsigned char *bytes, size_t size) {
    static const char mark[] = "\xef\xbb\xbf";
    return size >= strlen(mark) && memcmp(bytes, mark, strlen(mark)) == 0 ? strlen(mark) : 0;
}

uint32_t utf8_next(const char **text) {
    const unsigned char *at = (const unsigned char *)*text;
    int following = (*at >= 0xc0) + (*at >= 0xe0) + (*at >= 0xf0);
    uint32_t code = following ? *at & (0x3fU >> following) : *at;
    for (at++; following && (*at & 0xc0) == 0x80; following--)
        code = code << 6 | (*at++ & 0x3fU);
    *text = (const char *)at;
    return code;
}

size_t utf8_decode(double *out, const char *text) {
    size_t count = 0;
    for (; *text; count++) {
        uint32_t code = utf8_next(&text);
        if (out)
            out[count] = code;
    }
    return count;
}

size_t text_trim(const char **text, size_t length) {
    for (; length > 0 && (**text == ' ' || **text == '\t'); length--)
        ++*text;
    while (length > 0 && ((*text)[length - 1] == ' ' || (*text)[length - 1] == '\t'))
        length--;
    return length;
}
