#include "cluster/message.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

#include "base/status.h"
#include "base/unpack.h"

/* Empty submessages take two bytes on the wire and a whole struct in memory. */
enum { MAX_EXPANSION = 8, EXTRA_BYTES = 1 << 20 };

castor_status message_write(channel *to, const Wire__Message *message, bool flush) {
    size_t size = wire__message__get_packed_size(message);
    if (size > LARGE_MESSAGE_BYTES)
        return FAIL(CASTOR_NO_MEMORY, "a plan, graph or profile of %zu MiB is over the limit of %d",
                    size >> 20, LARGE_MESSAGE_BYTES >> 20);
    uint32_t length = htole32((uint32_t)size);
    uint8_t *bytes = malloc(sizeof length + size);
    if (!bytes)
        return FAIL_NO_MEMORY();
    memcpy(bytes, &length, sizeof length);
    wire__message__pack(message, bytes + sizeof length);
    castor_status status = channel_write(to, bytes, sizeof length + size, flush);
    free(bytes);
    return status;
}

castor_status message_send(channel *to, const Wire__Message *message) {
    return message_write(to, message, true);
}

castor_status message_send_first(channel *to, const Wire__Message *message,
                                 const cluster_file *cluster) {
    return message_send_first_to(to, message, cluster, cluster->replica);
}

castor_status message_send_first_to(channel *to, const Wire__Message *message,
                                    const cluster_file *cluster, int replica) {
    Wire__Message first = *message;
    first.replica = (uint32_t)replica;
    first.cluster = message_bytes(cluster->digest, sizeof cluster->digest);
    return message_send(to, &first);
}

castor_status message_check_cluster(const Wire__Message *first, const cluster_file *cluster) {
    if (first->cluster.len != sizeof cluster->digest ||
        memcmp(first->cluster.data, cluster->digest, sizeof cluster->digest) != 0)
        return FAIL(CASTOR_NETWORK, "it has a different cluster file, with other daemons or keys");
    if (first->replica != (uint32_t)cluster->replica)
        return FAIL(CASTOR_NETWORK,
                    "it is of replica %d, but the caller has its address for replica %u",
                    cluster->replica, (unsigned)first->replica);
    return CASTOR_OK;
}

castor_status message_parse(Wire__Message **out, region *memory, const uint8_t *bytes, size_t size,
                            size_t limit) {
    *out = region_unpack(memory, memory->bytes + MAX_EXPANSION * limit + EXTRA_BYTES,
                         &wire__message__descriptor, bytes, size);
    return *out ? CASTOR_OK : FAIL(CASTOR_NETWORK, "a message is malformed");
}

castor_status message_reject(const channel *from) {
    return FAIL(CASTOR_NETWORK, "%s sent a malformed or unexpected message",
                role_name(channel_peer(from)->role));
}

castor_status message_receive(Wire__Message **out, region *memory, channel *from, size_t limit) {
    uint8_t *bytes = NULL;
    size_t size = 0;
    TRY(channel_receive(&bytes, &size, from, limit));
    castor_status status = message_parse(out, memory, bytes, size, limit);
    free(bytes);
    return status == CASTOR_OK ? CASTOR_OK : message_reject(from);
}

castor_status message_expect(Wire__Message **out, region *memory, channel *from,
                             Wire__Message__BodyCase kind, size_t limit) {
    TRY(message_receive(out, memory, from, limit));
    return (*out)->body_case == kind ? CASTOR_OK : message_reject(from);
}

castor_status signal_write(channel *to, Wire__Signal signal, bool flush) {
    return message_write(to, MESSAGE(SIGNAL, .signal = signal), flush);
}

castor_status signal_send(channel *to, Wire__Signal signal) {
    return signal_write(to, signal, true);
}

castor_status signal_receive(Wire__Signal *out, channel *from) {
    region memory = {0};
    Wire__Message *message = NULL;
    castor_status status =
        message_expect(&message, &memory, from, WIRE__MESSAGE__BODY_SIGNAL, SMALL_MESSAGE_BYTES);
    *out = status == CASTOR_OK ? message->signal : WIRE__SIGNAL__NONE;
    region_free(&memory);
    return status;
}

castor_status signal_expect(channel *from, Wire__Signal signal) {
    Wire__Signal received = WIRE__SIGNAL__NONE;
    TRY(signal_receive(&received, from));
    return received == signal ? CASTOR_OK : message_reject(from);
}
