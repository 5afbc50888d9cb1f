/* What dial.c and listener.c need of a group, beyond channel.h. */
#ifndef CASTOR_NET_GROUP_H
#define CASTOR_NET_GROUP_H

#include "net/channel.h"
#include "net/link.h"

/* The new channel takes over `socket`, even on failure. `route` is NULL unless we
 * dialled. */
castor_status group_add_channel(channel **out, channel_group *group, stream *socket,
                                const connection_terms *terms, const net_peer *peer,
                                const link_route *route);

/* The same for a caller, in a group of its own, which is freed when the channel leaves it. */
castor_status group_of_caller(channel **out, int own_role, stream *socket,
                              const connection_terms *terms, const net_peer *peer);

/* What the group's calls offer. */
link_offer group_offer(const channel_group *self);

/* Fails the group with castor_error(), as our own fault. */
castor_status group_fail_self(channel_group *self, castor_status status);

#endif
