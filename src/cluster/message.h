/* Control messages on a channel. */
#ifndef CASTOR_CLUSTER_MESSAGE_H
#define CASTOR_CLUSTER_MESSAGE_H

#include "base/region.h"
#include "cluster/cluster.h"
#include "net/channel.h"
#include "proto/control.pb-c.h"

enum {
    SMALL_MESSAGE_BYTES = 256 << 10, /* all that a daemon takes from a user */
    LARGE_MESSAGE_BYTES = 256 << 20, /* plans, graphs and profiles */
    LOWERING_BYTES = 1 << 30,        /* the host memory that making a plan may take */
    NONCE_BYTES = 32,
    JOB_NAME_BYTES = 6,   /* the id by which people and logs know a job; its client draws it */
    MAX_SPANS = 1 << 20,  /* in the profile of one role */
    REQUEST_SECONDS = 10, /* how long a caller may take over its first message */
};

/* What the daemons are told when a job's only user gives up, whatever its reason. */
#define CLIENT_CANCELLED "cancelled by the client"

/* MESSAGE(RUN, .run = &run) points at a message that lives as long as the enclosing block. */
#define MESSAGE(kind, ...)                                                         \
    (&(Wire__Message){.base = PROTOBUF_C_MESSAGE_INIT(&wire__message__descriptor), \
                      .body_case = WIRE__MESSAGE__BODY_##kind,                     \
                      __VA_ARGS__})

/* A bytes field that borrows `data`. */
static inline ProtobufCBinaryData message_bytes(const void *data, size_t size) {
    return (ProtobufCBinaryData){size, (uint8_t *)data};
}

castor_status message_send(channel *to, const Wire__Message *message);

/* Unless told to `flush`, the message waits to share a frame with what is written next. */
castor_status message_write(channel *to, const Wire__Message *message, bool flush);

/* A connection's first message, which also says which cluster the caller means. */
castor_status message_send_first(channel *to, const Wire__Message *message,
                                 const cluster_file *cluster);

/* The same, for another replica than the one that `cluster` has selected. */
castor_status message_send_first_to(channel *to, const Wire__Message *message,
                                    const cluster_file *cluster, int replica);

/* *out lives in `memory`. Its size there is bounded by a small multiple of `limit`. */
castor_status message_parse(Wire__Message **out, region *memory, const uint8_t *bytes, size_t size,
                            size_t limit);
castor_status message_receive(Wire__Message **out, region *memory, channel *from, size_t limit);

/* The same, but any other kind of message is a failure. */
castor_status message_expect(Wire__Message **out, region *memory, channel *from,
                             Wire__Message__BodyCase kind, size_t limit);

castor_status signal_send(channel *to, Wire__Signal signal);
castor_status signal_write(channel *to, Wire__Signal signal, bool flush);
castor_status signal_receive(Wire__Signal *out, channel *from);
castor_status signal_expect(channel *from, Wire__Signal signal);

/* The failure for a peer that sent what the protocol does not allow. */
castor_status message_reject(const channel *from);

/* Fails unless a connection's first message means our own cluster and replica. */
castor_status message_check_cluster(const Wire__Message *first, const cluster_file *cluster);

#endif
