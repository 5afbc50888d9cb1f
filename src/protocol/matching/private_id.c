#include "protocol/matching/private_id.h"

#include <sodium.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "base/pool.h"
#include "base/region.h"
#include "base/status.h"
#include "base/util.h"

/* A power takes about 50 microseconds. */
enum { POINTS_PER_GRAIN = 16, POINTS_PER_THREAD = 2048 };

typedef struct {
    uint8_t bytes[MATCH_POINT_BYTES];
} point;

typedef uint8_t scalar[crypto_core_ristretto255_SCALARBYTES];

typedef struct {
    const char *const *ids;
    size_t own, others; /* rows */
    const uint8_t *salt;
    const match_link *link;
    region memory;
    scalar first, second, both; /* a, r and ar, or b, s and bs */
    size_t points_done, all_points;
} matcher;

match_turn private_id_turn(int turn, const size_t rows[MATCH_SIDES]) {
    size_t a = rows[SIDE_COUNTING] * sizeof(point), b = rows[SIDE_OTHER] * sizeof(point);
    const match_turn turns[MATCH_TURNS] = {{SIDE_COUNTING, a},
                                           {SIDE_OTHER, b},
                                           {SIDE_OTHER, 2 * a},
                                           {SIDE_COUNTING, a + b},
                                           {SIDE_OTHER, a + b}};
    return turns[turn];
}

/* ---- Ids ---- */

static int compare_ids(const void *left, const void *right) {
    const char *const *a = *(const char *const *const *)left;
    const char *const *b = *(const char *const *const *)right;
    int order = strcmp(*a, *b);
    return order ? order : (a > b) - (a < b);
}

castor_status private_id_check(const char *const *ids, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (!ids[i] || !ids[i][strspn(ids[i], " \t\r\n")])
            return FAIL(CASTOR_INVALID, "row %zu has an empty id", i + 1);
    const char *const **sorted = (const char *const **)calloc(count + 1, sizeof *sorted);
    if (!sorted)
        return FAIL_NO_MEMORY();
    for (size_t i = 0; i < count; i++)
        sorted[i] = &ids[i];
    qsort((void *)sorted, count, sizeof *sorted, compare_ids);
    castor_status status = CASTOR_OK;
    for (size_t i = 1; i < count && status == CASTOR_OK; i++)
        if (strcmp(*sorted[i - 1], *sorted[i]) == 0)
            status = FAIL(CASTOR_INVALID, "duplicate id: rows %td and %td have the same one",
                          sorted[i - 1] - ids + 1, sorted[i] - ids + 1);
    free((void *)sorted);
    return status;
}

/* ---- Group operations, on all cores ---- */

/* Each point of `out` is a power of that of `in`, or of the hash of an id, or else is random. */
typedef struct {
    point *out;
    const point *in;
    const char *const *ids;
    const uint8_t *exponent;
    const uint8_t *salt;
    size_t start;
    atomic_bool *invalid;
} batch;

static void hash_to_group(point *out, const char *id, const uint8_t *salt) {
    uint8_t hash[crypto_core_ristretto255_HASHBYTES];
    crypto_generichash(hash, sizeof hash, (const uint8_t *)id, strlen(id), salt, MATCH_SALT_BYTES);
    crypto_core_ristretto255_from_hash(out->bytes, hash);
    sodium_memzero(hash, sizeof hash);
}

static void compute_points(const void *context, size_t first, size_t end, size_t slot) {
    const batch *work = context;
    point base;
    (void)slot;
    for (size_t i = work->start + first; i < work->start + end; i++) {
        if (work->ids)
            hash_to_group(&base, work->ids[i], work->salt);
        else if (work->in)
            base = work->in[i];
        if (!work->exponent)
            crypto_core_ristretto255_random(work->out[i].bytes);
        else if (crypto_scalarmult_ristretto255(work->out[i].bytes, work->exponent, base.bytes))
            *work->invalid = true;
    }
    sodium_memzero(&base, sizeof base);
}

static castor_status reject(void) {
    return FAIL(CASTOR_NETWORK, "the other provider did not follow the protocol for matching");
}

static castor_status compute(matcher *self, size_t count, batch work) {
    atomic_bool invalid = false;
    size_t most = POINTS_PER_THREAD * pool_threads();
    work.salt = self->salt;
    work.invalid = &invalid;
    for (; work.start < count; work.start += most) {
        size_t now = MIN(count - work.start, most);
        pool_for(now, POINTS_PER_GRAIN, compute_points, &work);
        self->points_done += now;
        TRY(self->link->progress(self->link->context,
                                 (double)self->points_done / (double)self->all_points));
    }
    return invalid ? reject() : CASTOR_OK;
}

static castor_status raise_points(matcher *self, point *out, const point *in, size_t count,
                                  const scalar exponent) {
    return compute(self, count, (batch){out, in, .exponent = exponent});
}

static castor_status blind_ids(matcher *self, point *out) {
    return compute(self, self->own, (batch){out, .ids = self->ids, .exponent = self->first});
}

/* ---- Lists ---- */

static int compare_points(const void *left, const void *right) {
    return memcmp(left, right, sizeof(point));
}

static point *sorted(point *points, size_t count) {
    if (points)
        qsort(points, count, sizeof *points, compare_points);
    return points;
}

static point *sorted_copy(matcher *self, const point *points, size_t count) {
    return sorted(region_copy(&self->memory, points, count, sizeof *points), count);
}

static const point *find(const point *sought, const point *list, size_t count) {
    return bsearch(sought, list, count, sizeof *list, compare_points);
}

static castor_status find_places(uint32_t *places, const point *sought, size_t sought_count,
                                 const point *list, size_t count) {
    for (size_t i = 0; i < sought_count; i++) {
        const point *found = find(&sought[i], list, count);
        if (!found)
            return reject();
        places[i] = (uint32_t)(found - list);
    }
    return CASTOR_OK;
}

static castor_status send_points(matcher *self, point *points, size_t count) {
    return self->link->send(self->link->context, (uint8_t *)points, count * sizeof *points);
}

static castor_status receive_points(matcher *self, point *points, size_t count) {
    return self->link->receive(self->link->context, (uint8_t *)points, count * sizeof *points);
}

/* ---- The two sides ---- */

/* Makes turn 4 of the other side's points and ours. There is a random point for each of ours,
 * needed or not, so that the time does not tell how many are. */
static castor_status unite(matcher *self, point *list, const point *ours) {
    point *rest = list + self->others;
    const point *theirs = sorted_copy(self, list, self->others);
    if (!theirs)
        return CASTOR_NO_MEMORY;
    TRY(compute(self, self->own, (batch){.out = rest}));
    for (size_t i = 0; i < self->own; i++)
        if (!find(&ours[i], theirs, self->others))
            rest[i] = ours[i];
    sorted(rest, self->own);
    return CASTOR_OK;
}

static castor_status match_counting(uint32_t *places, matcher *self) {
    size_t all = self->own + self->others;
    point *list = region_alloc(&self->memory, all, sizeof *list);
    point *shuffled = region_alloc(&self->memory, 2 * self->own, sizeof *shuffled);
    if (!list || !shuffled)
        return CASTOR_NO_MEMORY;
    point *in_order = shuffled + self->own;
    self->all_points = 4 * self->own + self->others;

    TRY(blind_ids(self, list));
    TRY(send_points(self, list, self->own));
    TRY(receive_points(self, list, self->others));
    TRY(raise_points(self, list, list, self->others, self->both));
    TRY(receive_points(self, shuffled, 2 * self->own));
    TRY(raise_points(self, shuffled, shuffled, self->own, self->second));
    TRY(unite(self, list, shuffled));
    TRY(send_points(self, list, all));
    TRY(raise_points(self, in_order, in_order, self->own, self->second));
    TRY(receive_points(self, list, all));
    return find_places(places, in_order, self->own, list, all);
}

/* Turns 1 to 3. `sent` gets the position in turn 2 of each of our ids. */
static castor_status answer_counting(uint32_t *sent, matcher *self) {
    point *ours = region_alloc(&self->memory, self->own, sizeof *ours);
    point *theirs = region_alloc(&self->memory, 2 * self->others, sizeof *theirs);
    if (!ours || !theirs)
        return CASTOR_NO_MEMORY;
    TRY(blind_ids(self, ours));
    point *shuffled = sorted_copy(self, ours, self->own);
    if (!shuffled)
        return CASTOR_NO_MEMORY;
    TRY(find_places(sent, ours, self->own, shuffled, self->own));

    TRY(receive_points(self, theirs, self->others));
    TRY(send_points(self, shuffled, self->own));
    TRY(raise_points(self, theirs + self->others, theirs, self->others, self->both));
    TRY(raise_points(self, theirs, theirs, self->others, self->first));
    return send_points(self, sorted(theirs, self->others), 2 * self->others);
}

static castor_status match_other(uint32_t *places, matcher *self) {
    size_t all = self->own + self->others;
    self->all_points = 2 * self->own + 3 * self->others;
    TRY(answer_counting(places, self));
    region_free(&self->memory);

    point *list = region_alloc(&self->memory, all, sizeof *list);
    if (!list)
        return CASTOR_NO_MEMORY;
    TRY(receive_points(self, list, all));
    TRY(raise_points(self, list, list, all, self->second));
    point *order = sorted_copy(self, list, all);
    if (!order)
        return CASTOR_NO_MEMORY;
    for (size_t i = 0; i < self->own; i++)
        TRY(find_places(&places[i], &list[places[i]], 1, order, all));
    return send_points(self, order, all);
}

castor_status private_id_match(uint32_t *places, int side, const char *const *ids,
                               const size_t rows[MATCH_SIDES], const uint8_t salt[MATCH_SALT_BYTES],
                               const match_link *link) {
    matcher self = {
        .ids = ids, .own = rows[side], .others = rows[!side], .salt = salt, .link = link};
    crypto_core_ristretto255_scalar_random(self.first);
    crypto_core_ristretto255_scalar_random(self.second);
    crypto_core_ristretto255_scalar_mul(self.both, self.first, self.second);
    castor_status status =
        side == SIDE_COUNTING ? match_counting(places, &self) : match_other(places, &self);
    region_free(&self.memory);
    sodium_memzero(&self, sizeof self);
    return status;
}
