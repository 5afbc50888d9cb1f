/* The keys and cluster file of a new cluster, made in one place. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/status.h"
#include "castor/cluster.h"
#include "cluster/cluster.h"

enum { MAX_MEMBERS = MAX_PARTIES + 2 };

/* The parties, the dealer, then the one user. */
typedef struct {
    size_t count;
    cluster_member members[MAX_MEMBERS];
    address_list addresses[MAX_MEMBERS];
    key_pair keys[MAX_MEMBERS];
    char *text;
} new_cluster;

static castor_status add_member(new_cluster *self, cluster_member member) {
    TRY(key_generate(&self->keys[self->count]));
    memcpy(member.public_key, self->keys[self->count].public_key, KEY_BYTES);
    self->members[self->count++] = member;
    return CASTOR_OK;
}

static castor_status add_daemon(new_cluster *self, int role, const char *address) {
    cluster_member daemon = {.role = role};
    if (address_list_parse(&self->addresses[self->count], address) != CASTOR_OK)
        return FAIL(CASTOR_INVALID, "bad address '%s' for %s: %s", address, role_name(role),
                    castor_error());
    snprintf(daemon.name, sizeof daemon.name, role == ROLE_DEALER ? "dealer" : "party%d", role);
    return add_member(self, daemon);
}

static castor_status compose(new_cluster *self, const char *const *parties, size_t party_count,
                             const char *dealer) {
    for (size_t i = 0; i < party_count; i++)
        TRY(add_daemon(self, (int)i, parties[i]));
    TRY(add_daemon(self, ROLE_DEALER, dealer));
    TRY(add_member(self,
                   (cluster_member){ROLE_USER, "admin", .rights = RIGHT_OWNER | RIGHT_CLIENT}));
    TRY(cluster_format_replicas(&self->text, self->members, self->addresses, self->count));
    cluster_file *checked = NULL;
    TRY(cluster_parse(&checked, self->text, "the new cluster.ini"));
    cluster_free(checked);
    return CASTOR_OK;
}

/* Each member's key, then the cluster file. */
static castor_status path_of(char path[PATH_MAX], const new_cluster *self, const char *folder,
                             size_t file) {
    int length = file < self->count
                     ? snprintf(path, PATH_MAX, "%s/%s.key", folder, self->members[file].name)
                     : snprintf(path, PATH_MAX, "%s/cluster.ini", folder);
    return length < PATH_MAX ? CASTOR_OK : FAIL(CASTOR_INVALID, "the folder's path is too long");
}

static castor_status write_one(const new_cluster *self, const char *folder, size_t file) {
    char path[PATH_MAX];
    TRY(path_of(path, self, folder, file));
    return file < self->count ? key_save(&self->keys[file], path)
                              : file_create(path, self->text, strlen(self->text), 0644);
}

static castor_status write_files(const new_cluster *self, const char *folder) {
    TRY(file_make_folder(folder, 0777));
    for (size_t file = 0; file <= self->count; file++) {
        castor_status status = write_one(self, folder, file);
        if (status == CASTOR_OK)
            continue;
        char path[PATH_MAX];
        while (file-- && path_of(path, self, folder, file) == CASTOR_OK)
            unlink(path);
        return status;
    }
    return CASTOR_OK;
}

castor_status castor_cluster_init(const char *folder, const char *const *parties,
                                  size_t party_count, const char *dealer) {
    if (party_count < MIN_PARTIES || party_count > MAX_PARTIES)
        return FAIL(CASTOR_INVALID, "a cluster has %d to %d parties, not %zu", MIN_PARTIES,
                    MAX_PARTIES, party_count);
    new_cluster *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_NO_MEMORY();
    castor_status status = compose(self, parties, party_count, dealer);
    if (status == CASTOR_OK)
        status = write_files(self, folder);
    for (size_t i = 0; i < self->count; i++)
        key_wipe(&self->keys[i]);
    free(self->text);
    free(self);
    return status;
}
