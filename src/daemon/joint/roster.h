/* Who has come to a joint job with inputs of which shapes, and what travels as a result. Parties
 * and users work all of it out alike. */
#ifndef CASTOR_DAEMON_JOINT_ROSTER_H
#define CASTOR_DAEMON_JOINT_ROSTER_H

#include "cluster/message.h"
#include "graph/joint/stages.h"
#include "protocol/matching/private_id.h"

enum {
    ROSTER_HASH_BYTES = 32,
    SEALING_BYTES = 16 /* that the providers add to each turn of the matching */
};

typedef struct {
    const castor_model *model;
    castor_shape *shapes; /* of the whole inputs, with a row for each place */
    bool by_id;
    int64_t rows[CASTOR_MAX_JOINT_USERS]; /* by user; 0 if its inputs have none */
    int64_t all_rows;
    bool unequal;         /* by position, some input has another number of rows */
    uint64_t slice_bytes; /* the least that any user allows, */
    int64_t slice_rows;   /* and likewise, or 0 */
} roster;

castor_status job_label_check(const char *label);

/* Refuses what cannot run together. No message has a size in it. *out lives in `memory`. */
castor_status roster_read(roster *out, region *memory, const castor_model *model,
                          const Wire__Roster *message);

/* Refuses rows that cannot be matched in the way that was asked for. */
castor_status roster_find_stages(joint_stages *out, region *memory, const roster *self);

castor_status roster_hash(uint8_t hash[ROSTER_HASH_BYTES], const Wire__Roster *message);
void roster_hash_graph(uint8_t hash[ROSTER_HASH_BYTES], ProtobufCBinaryData graph);

/* The providers by their sides in the matching, and their rows. */
typedef struct {
    int users[MATCH_SIDES];
    size_t rows[MATCH_SIDES];
} match_sides;

match_sides roster_sides(const roster *self, const joint_stages *stages);

/* What a user's quota is charged: its own rows, or if it gives none the most that it could get. */
int64_t roster_rows_of(const roster *self, int user);

/* The inputs' shapes in a slice of so many rows, or with 0 the whole. NULL if memory has run out.
 */
castor_shape *roster_slice_shapes(const roster *self, region *memory, int64_t rows);

/* What one user gives of one port: `lines` runs of `length` words, the first at `offset`. */
typedef struct {
    size_t port;
    int user;
    size_t lines, length, offset;
    /* Which of the user's own inputs it is taken from, or the one after them for the bits that say
     * which rows the user has; and if that input is a range of columns, from which of them on. */
    size_t part;
    bool ranged;
    int64_t first_column;
} port_piece;

/* All the pieces of a plan's inputs, by port. A user sends its own as a lone client sends ports. */
castor_status roster_pieces(port_piece **out, size_t *count, region *memory, const roster *self,
                            const plan *running);

/* Each of a user's `count` pieces has its own stream of the user's seeds, in each slice. */
uint64_t piece_stream(size_t piece, size_t count, int64_t slice);

/* Who gets an output port. The alarm's verdict leaves only after the job's last run. */
user_set roster_recipients(const roster *self, const plan *running, const plan_port *output);

#endif
