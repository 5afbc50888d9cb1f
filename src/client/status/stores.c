#include "client/status/stores.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int by_upload(const void *a, const void *b) {
    ProtobufCBinaryData one = (*(Wire__Held *const *)a)->upload;
    ProtobufCBinaryData other = (*(Wire__Held *const *)b)->upload;
    if (one.len != other.len)
        return one.len < other.len ? -1 : 1;
    return one.len ? memcmp(one.data, other.data, one.len) : 0;
}

static bool lacks(const store_verdict *self, const Wire__Held *upload) {
    if (!self->inventory)
        return false;
    size_t count = self->inventory->n_uploads;
    Wire__Held **found =
        count ? (Wire__Held **)bsearch((const void *)&upload, (void *)self->inventory->uploads,
                                       count, sizeof upload, by_upload)
              : NULL;
    return !found || (!(*found)->settled && (*found)->problem[0]);
}

/* The first problem that is found stands. */
static void blame(store_verdict *self, const Wire__Held *upload, const char *before,
                  const char *after) {
    if (self->problem[0])
        return;
    (void)snprintf(self->problem, sizeof self->problem, "%s %s %s%s%s", role_name(self->role),
                   before, upload->name[0] ? "model " : "a model", upload->name, after);
    uint8_t id[UPLOAD_ID_BYTES] = {0};
    if (upload->upload.len == sizeof id)
        memcpy(id, upload->upload.data, sizeof id);
    self->repeated = self->had_problem && memcmp(self->upload, id, sizeof id) == 0;
    memcpy(self->upload, id, sizeof id);
}

static void blame_damage(store_verdict *self, const Wire__Held *upload) {
    char detail[ERROR_BYTES / 2];
    (void)snprintf(detail, sizeof detail, " (%s); put the model again", upload->problem);
    if (upload->problem[0])
        blame(self, upload, "has lost or damaged the file of", detail);
}

static bool is_rare(const store_verdict *daemons, size_t count, const Wire__Held *upload) {
    int balance = 0;
    for (size_t i = 0; i < count; i++)
        if (daemons[i].inventory)
            balance += lacks(&daemons[i], upload) ? -1 : 1;
    return balance < 0;
}

static void blame_lack(store_verdict *daemons, size_t count, const Wire__Held *upload) {
    for (size_t i = 0; i < count; i++)
        if (lacks(&daemons[i], upload))
            blame(&daemons[i], upload, "lacks the current upload of",
                  ": its store is lost, or older than the others'; put the model again");
}

static void blame_excess(store_verdict *holder, const store_verdict *daemons, size_t count,
                         const Wire__Held *upload) {
    char detail[ERROR_BYTES / 2] = " that";
    unsigned named = 0;
    for (size_t i = 0; i < count; i++) {
        unsigned bit = 1U << (daemons[i].role - ROLE_DEALER);
        if (!lacks(&daemons[i], upload) || (named & bit))
            continue;
        size_t used = strlen(detail);
        (void)snprintf(detail + used, sizeof detail - used, "%s %s", named ? " and" : "",
                       role_name(daemons[i].role));
        named |= bit;
    }
    size_t used = strlen(detail);
    (void)snprintf(detail + used, sizeof detail - used,
                   " lack: its store is older than theirs, or theirs are lost; put the model "
                   "again, and then remove it if it is not wanted");
    blame(holder, upload, "has an upload of", detail);
}

typedef enum { FIND_DAMAGE, FIND_LACK, FIND_EXCESS, FINDINGS } finding;

static void judge(store_verdict *daemons, size_t count, store_verdict *holder, finding sought) {
    for (size_t i = 0; holder->inventory && i < holder->inventory->n_uploads; i++) {
        const Wire__Held *upload = holder->inventory->uploads[i];
        if (!upload->settled)
            continue;
        if (sought == FIND_DAMAGE)
            blame_damage(holder, upload);
        else if (upload->problem[0])
            continue;
        else if (sought == FIND_LACK && !is_rare(daemons, count, upload))
            blame_lack(daemons, count, upload);
        else if (sought == FIND_EXCESS && is_rare(daemons, count, upload))
            blame_excess(holder, daemons, count, upload);
    }
}

void stores_compare(store_verdict *daemons, size_t count) {
    for (store_verdict *each = daemons; each < daemons + count; each++) {
        each->had_problem = each->problem[0] != '\0';
        each->problem[0] = '\0';
        each->repeated = false;
        if (each->inventory && each->inventory->n_uploads > 0)
            qsort((void *)each->inventory->uploads, each->inventory->n_uploads,
                  sizeof(Wire__Held *), by_upload);
    }
    for (finding sought = 0; sought < FINDINGS; sought++)
        for (size_t i = 0; i < count; i++)
            judge(daemons, count, &daemons[i], sought);
}
