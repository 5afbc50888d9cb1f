/* Private-ID between two threads, with every turn and each side's keys kept for inspection. */
#include "protocol/matching/private_id.h"

#include <criterion/criterion.h>
#include <pthread.h>
#include <semaphore.h>
#include <sodium.h>
#include <stdio.h>

#include "base/util.h"

TestSuite(private_id, .timeout = 120);

enum { MOST = 40, POINT = MATCH_POINT_BYTES, NO_TURN = -1 };

typedef uint8_t scalar[crypto_core_ristretto255_SCALARBYTES];

typedef struct exchange exchange;

typedef struct {
    exchange *both;
    int number, turn, key_count;
    char texts[MOST][8];
    const char *ids[MOST];
    uint32_t places[MOST];
    scalar keys[2];
    castor_status status;
} side;

struct exchange {
    side sides[MATCH_SIDES];
    size_t rows[MATCH_SIDES];
    uint8_t turns[MATCH_TURNS][2 * MOST * POINT];
    sem_t sent[MATCH_TURNS];
    int spoiled; /* a turn whose first point is replaced */
};

static const uint8_t salt[MATCH_SALT_BYTES] = "of this job";
static _Thread_local side *own;

void __real_crypto_core_ristretto255_scalar_random(unsigned char *out);

void __wrap_crypto_core_ristretto255_scalar_random(unsigned char *out) {
    __real_crypto_core_ristretto255_scalar_random(out);
    memcpy(own->keys[own->key_count++], out, sizeof(scalar));
}

static castor_status send_turn(void *context, uint8_t *data, size_t bytes) {
    side *self = context;
    match_turn expected = private_id_turn(self->turn, self->both->rows);
    cr_assert(expected.sender == self->number && expected.bytes == bytes);
    memcpy(self->both->turns[self->turn], data, bytes);
    if (self->turn == self->both->spoiled)
        memset(self->both->turns[self->turn], 0xff, POINT);
    memset(data, 0, bytes);
    sem_post(&self->both->sent[self->turn++]);
    return CASTOR_OK;
}

static castor_status receive_turn(void *context, uint8_t *data, size_t bytes) {
    side *self = context;
    cr_assert_eq(private_id_turn(self->turn, self->both->rows).bytes, bytes);
    sem_wait(&self->both->sent[self->turn]);
    memcpy(data, self->both->turns[self->turn++], bytes);
    return CASTOR_OK;
}

static castor_status go_on(void *context, double done) {
    (void)context;
    cr_assert(done > 0 && done <= 1);
    return CASTOR_OK;
}

static void *take_side(void *context) {
    own = context;
    own->status = private_id_match(own->places, own->number, own->ids, own->both->rows, salt,
                                   &(match_link){send_turn, receive_turn, go_on, own});
    for (int turn = 0; turn < MATCH_TURNS; turn++)
        sem_post(&own->both->sent[turn]);
    return NULL;
}

/* The counting side's ids rise from 0. The other's fall, and end with the `common` ones. */
static void match(exchange *out, size_t counting, size_t other, size_t common, int spoiled) {
    *out = (exchange){.rows = {counting, other}, .spoiled = spoiled};
    for (int turn = 0; turn < MATCH_TURNS; turn++)
        sem_init(&out->sent[turn], 0, 0);
    for (int number = 0; number < MATCH_SIDES; number++) {
        side *each = &out->sides[number];
        *each = (side){.both = out, .number = number};
        for (size_t i = 0; i < out->rows[number]; i++) {
            size_t id = number == SIDE_COUNTING ? i : counting - common + other - 1 - i;
            snprintf(each->texts[i], sizeof each->texts[i], "é%03u", (uint8_t)id);
            each->ids[i] = each->texts[i];
        }
    }
    pthread_t thread;
    cr_assert_eq(pthread_create(&thread, NULL, take_side, &out->sides[SIDE_OTHER]), 0);
    take_side(&out->sides[SIDE_COUNTING]);
    pthread_join(thread, NULL);
}

static exchange run, again;

Test(private_id, two_ids_have_one_place_just_if_they_are_equal) {
    static const size_t cases[][3] = {{1, 1, 0},    {1, 1, 1},   {1, 9, 1},  {9, 1, 0},
                                      {20, 20, 20}, {20, 20, 0}, {40, 17, 9}};
    for (size_t c = 0; c < COUNT_OF(cases); c++) {
        match(&run, cases[c][0], cases[c][1], cases[c][2], NO_TURN);
        for (const side *a = run.sides; a < run.sides + MATCH_SIDES; a++) {
            cr_assert(a->status == CASTOR_OK && a->turn == MATCH_TURNS);
            for (size_t i = 0; i < run.rows[a->number]; i++) {
                cr_assert_lt(a->places[i], run.rows[0] + run.rows[1]);
                for (const side *b = run.sides; b <= a; b++)
                    for (size_t j = 0; j < run.rows[b->number]; j++)
                        cr_assert_eq(a->places[i] == b->places[j], !strcmp(a->ids[i], b->ids[j]));
            }
        }
    }
}

static bool turn_has(const exchange *self, int turn, const uint8_t *point) {
    return memmem(self->turns[turn], private_id_turn(turn, self->rows).bytes, point, POINT);
}

static void hash_of(uint8_t point[POINT], const char *id) {
    uint8_t hash[crypto_core_ristretto255_HASHBYTES];
    crypto_generichash(hash, sizeof hash, (const uint8_t *)id, strlen(id), salt, sizeof salt);
    crypto_core_ristretto255_from_hash(point, hash);
}

/* Raises it to the keys whose bits are set. */
static void raise_to(uint8_t point[POINT], const side *holder, int keys) {
    for (int key = 0; key < 2; key++)
        if (keys >> key & 1)
            cr_assert_eq(crypto_scalarmult_ristretto255(point, holder->keys[key], point), 0);
}

Test(private_id, a_side_that_guesses_every_id_can_recompute_nothing_that_it_gets) {
    match(&run, 12, 12, 6, NO_TURN);
    for (const side *curious = run.sides; curious < run.sides + MATCH_SIDES; curious++) {
        for (size_t guess = 0; guess < 24; guess++) {
            uint8_t point[POINT];
            for (int keys = 0; keys < 4; keys++) {
                hash_of(point, run.sides[guess / 12].ids[guess % 12]);
                raise_to(point, curious, keys);
                for (int turn = 0; turn < MATCH_TURNS; turn++)
                    cr_assert(private_id_turn(turn, run.rows).sender == curious->number ||
                              !turn_has(&run, turn, point));
            }
            /* The search does find what takes both sides' keys. */
            raise_to(point, &run.sides[!curious->number], 3);
            cr_assert(turn_has(&run, MATCH_TURNS - 1, point));
        }
    }
}

static bool rises(const uint8_t *points, size_t count) {
    for (size_t i = 1; i < count; i++)
        if (memcmp(points + (i - 1) * POINT, points + i * POINT, POINT) >= 0)
            return false;
    return true;
}

/* In the order of an earlier turn, such a list would show which ids are common. */
Test(private_id, the_lists_that_could_be_compared_are_shuffled) {
    const size_t rows = MOST;
    match(&run, rows, rows, rows / 2, NO_TURN);
    cr_expect(rises(run.turns[1], rows));
    cr_expect(rises(run.turns[2], rows));
    cr_expect(rises(run.turns[3] + rows * POINT, rows));
    cr_expect(rises(run.turns[4], 2 * rows));
    /* No point comes twice, so the other side cannot count the common ids. */
    for (size_t i = 0; i < rows; i++)
        cr_assert(!memmem(run.turns[3], rows * POINT, run.turns[3] + (rows + i) * POINT, POINT));
}

Test(private_id, no_point_recurs_in_a_second_matching) {
    match(&run, 8, 8, 4, NO_TURN);
    match(&again, 8, 8, 4, NO_TURN);
    for (int turn = 0; turn < MATCH_TURNS; turn++)
        for (size_t at = 0; at < private_id_turn(turn, run.rows).bytes; at += POINT)
            cr_assert(!turn_has(&again, turn, run.turns[turn] + at));
}

Test(private_id, what_is_no_point_is_refused) {
    for (int turn = 0; turn < MATCH_TURNS - 1; turn++) {
        match(&run, 3, 3, 1, turn);
        cr_expect_eq(run.sides[!private_id_turn(turn, run.rows).sender].status, CASTOR_NETWORK);
    }
}

Test(private_id, a_bad_id_is_refused_by_its_row_and_not_by_its_text) {
    cr_expect_eq(private_id_check((const char *[]){"7", "07", "7 "}, 3), CASTOR_OK);
    cr_expect_eq(private_id_check((const char *[]){"a", ""}, 2), CASTOR_INVALID);
    cr_expect_str_eq(castor_error(), "row 2 has an empty id");
    cr_expect_eq(private_id_check((const char *[]){" "}, 1), CASTOR_INVALID);
    cr_expect_eq(private_id_check((const char *[]){NULL}, 1), CASTOR_INVALID);
    cr_expect_eq(private_id_check((const char *[]){"b", "a", "c", "a"}, 4), CASTOR_INVALID);
    cr_expect_str_eq(castor_error(), "duplicate id: rows 2 and 4 have the same one");
}
