/* Where the users of a joint job wait for each other at one party. Each has a thread and a seat.
 * The last to come is the host: its group takes over the others' channels, and its thread runs the
 * job. The guests' threads wait for the end, so that each user's ticket can still cancel the job.
 *
 * The list's lock guards the seats' `host`, and a waiting seat's channel. */
#ifndef CASTOR_DAEMON_JOINT_MEETING_H
#define CASTOR_DAEMON_JOINT_MEETING_H

#include "daemon/job/served_job.h"
#include "graph/joint/policy.h"

enum { MEETING_KEY_BYTES = 32 };

/* Start it with its first five fields, and do not move it. */
typedef struct seat {
    served_job *job;
    uint8_t key[MEETING_KEY_BYTES]; /* seats with one key meet */
    int user;
    user_set all; /* that must come */
    Wire__Arrival *arrival;

    LIST_ENTRY(seat) link;
    _Atomic(struct seat *) host; /* NULL while it waits */
    atomic_bool released;
    castor_status outcome; /* once released, as is `why` */
    char why[ERROR_BYTES];
    /* The host's, by user. */
    struct seat *seats[CASTOR_MAX_JOINT_USERS];
    channel *links[CASTOR_MAX_JOINT_USERS];
} seat;

/* Refuses a user who is waiting there already. Unless all are now there, call meeting_wait. */
castor_status meeting_join(seat *self);

/* Waits up to `seconds`, and says who is still missing. Once no one is, the seat has a host. A
 * failure gives the seat up. */
castor_status meeting_wait(user_set *missing, seat *self, double seconds);

/* Gives a waiting seat up and returns `outcome`, unless the seat has just found its host. */
castor_status meeting_leave(seat *self, castor_status outcome);

/* A guest's: returns the job's outcome, once the host has called meeting_end. */
castor_status meeting_attend(seat *self);

/* The host's, before its group is closed. Returns `outcome`. */
castor_status meeting_end(seat *self, castor_status outcome);

#endif
