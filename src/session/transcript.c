/* Keeps the parties in step. Each hashes its calls, and they compare hashes before they compute
 * together, so that a difference is an error before it can be a wrong number or a leak. */
#include <string.h>

#include "base/saved_error.h"
#include "session/session.h"

enum { DOING_BYTES = 95 };

typedef struct {
    uint8_t digest[DIGEST_BYTES];
    uint8_t readiness;
    char doing[DOING_BYTES];
} statement;

void transcript_add(castor_session *self, const void *data, size_t bytes) {
    crypto_generichash_update(&self->transcript, data, bytes);
}

void transcript_add_view(castor_session *self, const view *seen) {
    transcript_add(self, &seen->variable->id, sizeof seen->variable->id);
    view_hash_layout(&self->transcript, seen);
}

castor_status session_exchange(castor_session *self, void *received, const void *sent, size_t bytes,
                               int recipient) {
    segment out[MAX_PARTIES], in[MAX_PARTIES];
    size_t sends = 0, receives = 0;
    int own = self->member->party;
    for (int peer = 0; peer < self->member->parties; peer++) {
        if (peer != own && (recipient == peer || recipient == CASTOR_EVERYONE))
            out[sends++] = (segment){peer, (void *)sent, bytes};
        if (peer != own && (recipient == own || recipient == CASTOR_EVERYONE))
            in[receives++] = (segment){peer, (uint8_t *)received + (size_t)peer * bytes, bytes};
    }
    self->own.rounds++;
    self->own.sent_bytes += sends * transport_wire_bytes(bytes);
    transport *network = &self->member->peers.mesh.transport;
    return network->exchange(network, out, sends, in, receives);
}

/* Another party's text goes into our message, so it is made printable. */
static const char *text_of(statement *said) {
    said->doing[DOING_BYTES - 1] = '\0';
    for (char *each = said->doing; *each; each++)
        if (*each < ' ' || *each > '~')
            *each = '?';
    return said->doing;
}

static castor_status disagree(castor_session *self, statement *said, int party) {
    channel_group *group = self->member->peers.group;
    const char *first = text_of(&said[0]), *other = text_of(&said[party]);
    if (strcmp(first, other) != 0)
        return channel_group_fail(group, CASTOR_INVALID,
                                  "the parties' calls differ: party 0 is at %s, and party %d at %s",
                                  first, party, other);
    return channel_group_fail(group, CASTOR_INVALID,
                              "the parties' calls differ: party 0 and party %d are both at %s, but "
                              "with other arguments or after other calls",
                              party, first);
}

castor_status session_agree(castor_session *self, const char *doing, castor_status readiness) {
    saved_error why = error_save();
    TRY(session_check(self));
    statement said[MAX_PARTIES], *own = &said[self->member->party];
    *own = (statement){.readiness = (uint8_t)readiness};
    (void)snprintf(own->doing, sizeof own->doing, "%s", doing);
    crypto_generichash_state so_far = self->transcript;
    crypto_generichash_update(&so_far, (const uint8_t *)doing, strlen(doing));
    crypto_generichash_final(&so_far, own->digest, sizeof own->digest);
    TRY(session_exchange(self, said, own, sizeof *own, CASTOR_EVERYONE));

    for (int party = 1; party < self->member->parties; party++)
        if (memcmp(said[party].digest, said[0].digest, DIGEST_BYTES) != 0)
            return disagree(self, said, party);
    if (readiness != CASTOR_OK)
        return FAIL(readiness, "%s", why.text);
    for (int party = 0; party < self->member->parties; party++)
        if (said[party].readiness != CASTOR_OK)
            return FAIL(said[party].readiness == CASTOR_INVALID ? CASTOR_INVALID : CASTOR_NO_MEMORY,
                        "party %d could not make this call, and has the reason", party);
    return CASTOR_OK;
}
