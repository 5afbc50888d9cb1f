/* What those outside a plan handle of the range alarm. protocol/range_alarm.h has the protocol. */
#ifndef CASTOR_PROTOCOL_ALARM_STATE_H
#define CASTOR_PROTOCOL_ALARM_STATE_H

#include <stdbool.h>

#include "protocol/element/args.h"

typedef enum { ALARM_FAILURE, ALARM_DOUBT, ALARM_LEVELS } alarm_level;

/* The digests that one plan hands to the next: a row for each level. */
enum { ALARM_WORDS = ALARM_LEVELS * ROW_LANES };

typedef struct {
    bool failed, doubtful;
} alarm_state;

/* Adds one run's result, once its shares have been added up. */
static inline void alarm_note(alarm_state *self, const uint64_t well[ALARM_LEVELS]) {
    self->failed |= well[ALARM_FAILURE] != 1;
    self->doubtful |= well[ALARM_DOUBT] != 1;
}

#endif
