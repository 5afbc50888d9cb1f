/* Reads a cluster file. No message repeats a value, since someone may paste a private key. */
#include "cluster/cluster.h"

#include <ini.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/status.h"
#include "base/util.h"

enum { MAX_FILE_BYTES = 4 << 20, MAX_ECHO = 24, DEALER_SLOT = MAX_PARTIES };
enum { HAS_ADDRESS = 1, HAS_KEY = 2, HAS_ROLES = 4 };

typedef struct {
    cluster_file *cluster;  /* until the end, its dealer is in DEALER_SLOT */
    const char *rest;       /* the text not yet read */
    const char *long_value; /* of this line, if it is addresses, which may not fit in inih's */
    int line, heading_line;
    cluster_member *member; /* of this section, once it has a setting */
    unsigned settings;      /* that it has had */
    castor_status status;
    int failed_line;
} parser;

/* Too short to be a key. */
static const char *echo(const char *word) {
    return strlen(word) <= MAX_ECHO ? word : "...";
}

static const char *after(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

static castor_status add_daemon(parser *self, int role) {
    cluster_member *daemon = &self->cluster->daemons[role == ROLE_DEALER ? DEALER_SLOT : role];
    if (*daemon->name)
        return FAIL(CASTOR_INVALID, "a second section for %s", daemon->name);
    daemon->role = role;
    snprintf(daemon->name, sizeof daemon->name, "%s", role_name(role));
    self->member = daemon;
    return CASTOR_OK;
}

bool cluster_is_user_name(const char *name) {
    static const char allowed[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                  "0123456789._-@";
    return *name && strlen(name) < MEMBER_NAME_BYTES && !name[strspn(name, allowed)];
}

static castor_status add_user(parser *self, const char *name) {
    cluster_file *cluster = self->cluster;
    if (!cluster_is_user_name(name))
        return FAIL(CASTOR_INVALID, "a user's name is 1 to %d letters, digits and ._-@",
                    MEMBER_NAME_BYTES - 1);
    for (size_t i = 0; i < cluster->user_count; i++)
        if (strcmp(cluster->users[i].name, name) == 0)
            return FAIL(CASTOR_INVALID, "a second section for user %s", name);
    if (cluster->user_count == MAX_USERS)
        return FAIL(CASTOR_INVALID, "more than the limit of %d users", MAX_USERS);
    cluster_member *users = reallocarray(cluster->users, cluster->user_count + 1, sizeof *users);
    if (!users)
        return FAIL_NO_MEMORY();
    cluster->users = users;
    self->member = &users[cluster->user_count++];
    *self->member = (cluster_member){.role = ROLE_USER};
    snprintf(self->member->name, MEMBER_NAME_BYTES, "%s", name);
    return CASTOR_OK;
}

static castor_status begin_section(parser *self, const char *section) {
    const char *user = after(section, "user."), *party = after(section, "party.");
    if (user)
        return add_user(self, user);
    if (strcmp(section, "dealer") == 0)
        return add_daemon(self, ROLE_DEALER);
    if (!party)
        return FAIL(CASTOR_INVALID,
                    "unknown section [%s]; expected [party.N], [dealer] or [user.NAME]",
                    echo(section));
    if (strlen(party) != 1 || *party < '0' || *party >= '0' + MAX_PARTIES)
        return FAIL(CASTOR_INVALID, "parties are numbered from 0 to at most %d", MAX_PARTIES - 1);
    return add_daemon(self, *party - '0');
}

static castor_status end_section(const parser *self) {
    if (!self->heading_line)
        return CASTOR_OK;
    if (!(self->settings & HAS_KEY))
        return FAIL(CASTOR_INVALID, "this section has no public_key");
    if (self->member->role == ROLE_USER && !(self->settings & HAS_ROLES))
        return FAIL(CASTOR_INVALID, "this section has no roles");
    if (self->member->role != ROLE_USER && !(self->settings & HAS_ADDRESS))
        return FAIL(CASTOR_INVALID, "this section has no address");
    return CASTOR_OK;
}

static castor_status duplicate(const char *what, const cluster_member *self,
                               const cluster_member *other) {
    bool deals_and_computes =
        MIN(self->role, other->role) == ROLE_DEALER && MAX(self->role, other->role) >= 0;
    return FAIL(CASTOR_INVALID, "duplicate %s: %s has the same one as %s%s", what, self->name,
                other->name, deals_and_computes ? ", but the dealer may not be a party too" : "");
}

static castor_status set_key(parser *self, char *value) {
    uint8_t key[KEY_BYTES];
    if (!key_from_text(key, value))
        return FAIL(CASTOR_INVALID,
                    "public_key must be the %d characters that castor pubkey prints",
                    CASTOR_PUBLIC_KEY_TEXT - 1);
    const cluster_member *holder = cluster_find(self->cluster, key);
    if (holder)
        return duplicate("key", self->member, holder);
    memcpy(self->member->public_key, key, KEY_BYTES);
    return CASTOR_OK;
}

static castor_status add_address(parser *self, const net_address *address) {
    cluster_file *cluster = self->cluster;
    if (!address->port)
        return FAIL(CASTOR_INVALID, "a daemon's port may not be 0");
    for (size_t place = 0; place < COUNT_OF(cluster->daemons); place++) {
        const address_list *taken = &cluster->addresses[place];
        for (const net_address *other = taken->of; other < taken->of + taken->count; other++)
            if (other->port == address->port && strcmp(other->host, address->host) == 0)
                return duplicate("address", self->member, &cluster->daemons[place]);
    }
    address_list *own = &cluster->addresses[self->member - cluster->daemons];
    own->of[own->count++] = *address;
    return CASTOR_OK;
}

static castor_status set_address(parser *self, char *value) {
    address_list given;
    int before = self->cluster->replicas;
    TRY(address_list_parse(&given, value));
    if (before && given.count != before)
        return FAIL(CASTOR_INVALID,
                    "every daemon has one address for each replica, but %s has %d and those "
                    "before it have %d",
                    self->member->name, given.count, before);
    self->cluster->replicas = given.count;
    self->member->address = given.of[0];
    for (int replica = 0; replica < given.count; replica++)
        TRY(add_address(self, &given.of[replica]));
    return CASTOR_OK;
}

static castor_status set_roles(parser *self, char *value) {
    for (char *word; (word = strtok_r(value, ", \t", &value));) {
        if (strcmp(word, "owner") == 0)
            self->member->rights |= RIGHT_OWNER;
        else if (strcmp(word, "client") == 0)
            self->member->rights |= RIGHT_CLIENT;
        else if (strcmp(word, "operator") == 0)
            self->member->rights |= RIGHT_OPERATOR;
        else
            return FAIL(CASTOR_INVALID, "unknown role '%s'; expected owner, client or operator",
                        echo(word));
    }
    return self->member->rights ? CASTOR_OK
                                : FAIL(CASTOR_INVALID, "roles must list owner, client or operator");
}

static castor_status set_version(const char *name, const char *value) {
    if (strcmp(name, "version") != 0)
        return FAIL(CASTOR_INVALID, "'%s' comes before any section", echo(name));
    if (strcmp(value, "1") != 0 && strcmp(value, "2") != 0)
        return FAIL(CASTOR_INVALID, "this castor reads only versions 1 and 2 of the cluster file");
    return CASTOR_OK;
}

static castor_status set(parser *self, const char *name, char *value) {
    static const struct {
        const char *name;
        unsigned flag;
        castor_status (*set)(parser *self, char *value);
    } settings[] = {{"address", HAS_ADDRESS, set_address},
                    {"public_key", HAS_KEY, set_key},
                    {"roles", HAS_ROLES, set_roles}};
    if (!self->member)
        return set_version(name, value);
    bool user = self->member->role == ROLE_USER;
    unsigned allowed = HAS_KEY | (user ? HAS_ROLES : HAS_ADDRESS);
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        if (!(allowed & settings[i].flag) || strcmp(name, settings[i].name) != 0)
            continue;
        if (self->settings & settings[i].flag)
            return FAIL(CASTOR_INVALID, "%s is set twice in this section", name);
        self->settings |= settings[i].flag;
        return settings[i].set(self, value);
    }
    return FAIL(CASTOR_INVALID, "unknown setting '%s'; expected public_key or %s", echo(name),
                user ? "roles" : "address");
}

static bool passes(parser *self, castor_status status, int line) {
    self->status = status;
    self->failed_line = line;
    return status == CASTOR_OK;
}

static int on_setting(void *context, const char *section, const char *name, const char *value) {
    parser *self = context;
    if (self->heading_line && !self->member &&
        !passes(self, begin_section(self, section), self->heading_line))
        return true;
    const char *whole = self->long_value;
    char *copy = whole ? strndup(whole, strcspn(whole, "#;\n")) : strdup(value);
    passes(self, copy ? set(self, name, copy) : FAIL_NO_MEMORY(), self->line);
    free(copy);
    return true; /* so that what inih reports is always bad syntax */
}

/* Hands inih one line, without the indent that would make it continue the last. Headings are noted
 * here because inih does not report a section that is empty or repeated. */
static char *next_line(char *buffer, int capacity, void *context) {
    parser *self = context;
    if (self->status != CASTOR_OK)
        return NULL;
    const char *text = self->rest + strspn(self->rest, " \t\v\f\r");
    if ((!*text || *text == '[') && !passes(self, end_section(self), self->heading_line))
        return NULL;
    if (!*text)
        return NULL;
    self->line++;
    self->rest = strchrnul(text, '\n');
    self->rest += *self->rest != '\0';
    if (*text == '[') {
        self->heading_line = self->line;
        self->member = NULL;
        self->settings = 0;
    }
    int length = (int)strcspn(text, "#;\n");
    const char *equals = memchr(text, '=', (size_t)length);
    self->long_value = equals && after(text, "address") ? equals + 1 : NULL;
    if (self->long_value)
        length = (int)(self->long_value - text);
    if (snprintf(buffer, (size_t)capacity, "%.*s\n", length, text) < capacity)
        return buffer;
    passes(self, FAIL(CASTOR_INVALID, "longer than %d characters", capacity - 2), self->line);
    return NULL;
}

static castor_status read_sections(cluster_file *cluster, const char *text, const char *name) {
    const char *after_mark = after(text, "\xef\xbb\xbf");
    parser self = {.cluster = cluster, .rest = after_mark ? after_mark : text};
    int bad_line = ini_parse_stream(next_line, &self, on_setting, &self);
    if (bad_line)
        return FAIL(CASTOR_INVALID, "%s, line %d: expected [SECTION] or NAME = VALUE", name,
                    bad_line);
    if (self.status != CASTOR_OK)
        return FAIL(self.status, "%s, line %d: %s", name, self.failed_line, castor_error());
    return CASTOR_OK;
}

static castor_status count_daemons(cluster_file *self, const char *name) {
    while (self->parties > MIN_PARTIES && !*self->daemons[self->parties - 1].name)
        self->parties--;
    for (int party = 0; party < self->parties; party++)
        if (!*self->daemons[party].name)
            return FAIL(CASTOR_INVALID,
                        "%s has no [party.%d]; a cluster has %d to %d parties, numbered from 0",
                        name, party, MIN_PARTIES, MAX_PARTIES);
    if (!*self->daemons[DEALER_SLOT].name)
        return FAIL(CASTOR_INVALID, "%s has no [dealer]", name);
    self->daemons[self->parties] = self->daemons[DEALER_SLOT];
    self->addresses[self->parties] = self->addresses[DEALER_SLOT];
    return CASTOR_OK;
}

static void make_digests(cluster_file *self) {
    uint8_t keys[MAX_PARTIES + 1][KEY_BYTES] = {0};
    crypto_hash_sha256_state addresses;
    crypto_hash_sha256_init(&addresses);
    for (int place = 0; place <= self->parties; place++) {
        memcpy(keys[place], self->daemons[place].public_key, KEY_BYTES);
        for (int replica = 0; replica < self->replicas; replica++) {
            char text[ADDRESS_TEXT_BYTES];
            address_format(text, &self->addresses[place].of[replica]);
            crypto_hash_sha256_update(&addresses, (const uint8_t *)text, strlen(text) + 1);
        }
    }
    crypto_hash_sha256(self->digest, (const uint8_t *)keys, sizeof keys);
    crypto_hash_sha256_final(&addresses, self->address_digest);
}

castor_status cluster_parse(cluster_file **out, const char *text, const char *name) {
    *out = NULL;
    cluster_file *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_NO_MEMORY();
    self->parties = MAX_PARTIES;
    castor_status status = read_sections(self, text, name);
    if (status == CASTOR_OK)
        status = count_daemons(self, name);
    if (status != CASTOR_OK) {
        cluster_free(self);
        return status;
    }
    make_digests(self);
    *out = self;
    return CASTOR_OK;
}

castor_status cluster_load(cluster_file **out, const char *path) {
    *out = NULL;
    file_bytes file;
    TRY(file_load(&file, path, MAX_FILE_BYTES));
    char *text = strndup((const char *)file.data, file.size);
    castor_status status = text ? CASTOR_OK : FAIL_NO_MEMORY();
    if (text && strlen(text) != file.size)
        status = FAIL(CASTOR_INVALID, "%s is not a cluster file: it is not ASCII or UTF-8", path);
    if (status == CASTOR_OK)
        status = cluster_parse(out, text, path);
    free(text);
    file_unload(&file);
    return status;
}
