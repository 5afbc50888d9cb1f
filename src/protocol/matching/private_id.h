/* Matching rows by id: Private-ID (Buddhavarapu and others, IACR eprint 2020/599) on ristretto255.
 * Two providers with nA and nB ids get a common order of nA + nB places. Each learns the places of
 * its own ids, and an id that both have gets one place.
 *
 * H hashes an id to the group. The counting side A has the fresh keys a and r, and B has b and s.
 * Sorting by value stands for shuffling.
 *
 *     1. A to B: H(x)^a for its ids x
 *     2. B to A: H(y)^b for its ids y, sorted
 *     3. B to A: the H(x)^ab, sorted, and the H(x)^abs in the order of turn 1
 *     4. A to B: the H(y)^abr in the order of turn 2, and then, sorted, the H(x)^abr with a random
 *        point for each that is among the former
 *     5. B to A: all of turn 4 to the power s, sorted
 *
 * The place of an id z is that of H(z)^abrs in turn 5. The paper sends each side the difference of
 * the two sets, which tells both how many ids are common. Here the difference is filled up with
 * random points and only A computes it.
 *
 * Cost: 6 nA + 3 nB powers, nA + nB hashes to the group and nA random points. The turns take
 * 160 nA + 96 nB bytes.
 *
 * Privacy, for sides that follow the protocol, under the decisional Diffie-Hellman assumption and
 * with H taken as random: B sees nA, and points that it cannot tell from random ones without a and
 * r. A sees nB and how many of turn 3's sorted points are among turn 2's. Without b and s it cannot
 * say which of its ids those are, nor which places they have. Every length depends on nA and nB
 * alone, and so does the number of group operations. */
#ifndef CASTOR_PROTOCOL_MATCHING_PRIVATE_ID_H
#define CASTOR_PROTOCOL_MATCHING_PRIVATE_ID_H

#include <stddef.h>
#include <stdint.h>

#include "castor/status.h"

enum { SIDE_COUNTING, SIDE_OTHER, MATCH_SIDES };
enum { MATCH_TURNS = 5, MATCH_POINT_BYTES = 32, MATCH_SALT_BYTES = 32 };

typedef struct {
    int sender;
    size_t bytes;
} match_turn;

/* `rows` has each side's number of ids. */
match_turn private_id_turn(int turn, const size_t rows[MATCH_SIDES]);

/* The way to the other side. A transfer is one whole turn, and sending may overwrite it. */
typedef struct {
    castor_status (*send)(void *context, uint8_t *data, size_t bytes);
    castor_status (*receive)(void *context, uint8_t *data, size_t bytes);
    /* Called several times a second, with `done` from 0 to 1. A failure ends the matching. */
    castor_status (*progress)(void *context, double done);
    void *context;
} match_link;

/* Refuses an id that is NULL, blank or repeated, by its row. */
castor_status private_id_check(const char *const *ids, size_t count);

/* Gives each of this side's ids its place. Both sides have the same `salt`, which goes into H. */
castor_status private_id_match(uint32_t *places, int side, const char *const *ids,
                               const size_t rows[MATCH_SIDES], const uint8_t salt[MATCH_SALT_BYTES],
                               const match_link *link);

#endif
