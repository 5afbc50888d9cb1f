/* The lanes between two roles. A link starts as lane 0 alone. If its ends have agreed on more than
 * one lane, the end that dialled opens that many bulk lanes beside it, on a thread of their own,
 * once link_open_lanes asks for them. Each has a whole handshake, and the daemon takes it only from
 * the link's own key, with the link's secret.
 *
 * `lock` guards `dialling` and each change to `lanes`, whose entries are set once and read with no
 * lock. None is added once the link is closing. */
#ifndef CASTOR_NET_LINK_H
#define CASTOR_NET_LINK_H

#include "net/lane/lane.h"

/* How a link that we dialled reaches its daemon again. */
typedef struct {
    key_pair own;
    char url[URL_BYTES];
} link_route;

typedef struct net_link {
    net_peer peer;
    latch_handle faults;
    int bulk_lanes; /* that it may have, numbered from 1 */
    lane *_Atomic lanes[1 + CASTOR_MAX_LANES];
    bool dialled;
    link_offer agreed;
    uint8_t secret[KEY_BYTES];
    LIST_ENTRY(net_link) accepted; /* among those that take more lanes */

    pthread_mutex_t lock;
    link_route route;
    pthread_t opener;
    bool has_opener;
    stream *dialling;
} net_link;

/* What this process offers. `lanes` is a setting that has been checked, or 0 for the default. */
link_offer link_make_offer(int lanes);

/* Takes over `socket`, even on failure. `route` is read only if we dialled. */
castor_status link_open(net_link *out, stream *socket, const connection_terms *terms,
                        const net_peer *peer, const link_route *route, fault_latch *latch);

/* Starts to open the bulk lanes, if that is this end's to do and has not begun. */
void link_open_lanes(net_link *self);

/* Gives a connection to the accepted link that its handshake named. Sets *socket to NULL if it has
 * taken that over. */
castor_status link_accept_lane(stream **socket, const connection_terms *terms);

/* The first bulk lane in use after `number`, going round; 0 if there is none. */
int link_next_lane(net_link *self, int number);
int link_bulk_lanes_in_use(net_link *self);

/* Each does to all lanes what lane.h says of one. The silence is the longest. */
int link_count_silence(net_link *self);
void link_begin_close(net_link *self, const fault *reason);
bool link_finished(net_link *self);

/* Closes the sockets, which fails whatever is waiting on one. */
void link_cut(net_link *self);

/* After link_begin_close. The first stops the threads, by `deadline` or soon after. */
void link_stop(net_link *self, double deadline);
void link_free(net_link *self);

#endif
