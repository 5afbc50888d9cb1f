#include "io/table/names.h"

#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <wctype.h>

#include "base/status.h"
#include "io/text.h"

/* Chains SipHash over the characters. */
static uint64_t absorb(uint64_t key, uint32_t code) {
    static const uint8_t fixed[crypto_shorthash_KEYBYTES];
    uint64_t block[] = {key, code};
    crypto_shorthash((uint8_t *)&key, (const uint8_t *)block, sizeof block, fixed);
    return key;
}

/* NumPy writes "# " ahead of a header, and skl2onnx '_' ahead of a leading digit. */
static name_entry entry_of(const name_index *self, const char *name, size_t place) {
    name_entry out = {.place = place};
    size_t length = text_trim(&name, strlen(name));
    const char *end = name + length;
    for (const char *at = name; at < end;)
        out.keys[AS_SPELT] = absorb(out.keys[AS_SPELT], utf8_next(&at));
    bool leading = true;
    while (name < end) {
        uint32_t code = utf8_next(&name);
        code = iswalnum_l(code, self->letters) ? code : '_';
        leading &= code == '_' && name < end;
        if (leading)
            continue;
        out.keys[AS_MENDED] = absorb(out.keys[AS_MENDED], code);
        out.keys[IN_ANY_CASE] = absorb(out.keys[IN_ANY_CASE], towlower_l(code, self->letters));
    }
    return out;
}

static int by_key_then_place(const void *left, const void *right) {
    const name_entry *a = left, *b = right;
    if (a->keys[IN_ANY_CASE] != b->keys[IN_ANY_CASE])
        return a->keys[IN_ANY_CASE] < b->keys[IN_ANY_CASE] ? -1 : 1;
    return (a->place > b->place) - (a->place < b->place);
}

castor_status name_index_begin(name_index *out, region *memory, const char *const *names,
                               size_t count) {
    *out = (name_index){names, region_alloc(memory, count, sizeof *out->entries),
                        .letters = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL)};
    if (!out->letters)
        return FAIL(CASTOR_IO, "this host lacks the locale C.UTF-8");
    if (!out->entries)
        return CASTOR_NO_MEMORY;
    for (size_t i = 0; i < count; i++)
        if (names[i])
            out->entries[out->count++] = entry_of(out, names[i], i);
    qsort(out->entries, out->count, sizeof *out->entries, by_key_then_place);
    return CASTOR_OK;
}

void name_index_end(name_index *self) {
    if (self->letters)
        freelocale(self->letters);
    *self = (name_index){0};
}

size_t name_index_find(size_t *rival, const name_index *self, const char *name) {
    name_entry sought = entry_of(self, name, 0);
    size_t low = 0, found = NO_COLUMN;
    for (size_t high = self->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (by_key_then_place(&self->entries[middle], &sought) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    *rival = NO_COLUMN;
    for (int how = 0; how < SPELLINGS && found == NO_COLUMN; how++)
        for (const name_entry *each = self->entries + low;
             each < self->entries + self->count && *rival == NO_COLUMN &&
             each->keys[IN_ANY_CASE] == sought.keys[IN_ANY_CASE];
             each++)
            if (each->keys[how] == sought.keys[how])
                *(found == NO_COLUMN ? &found : rival) = each->place;
    return found;
}
