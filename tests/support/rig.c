#include "tests/support/rig.h"

#include <math.h>
#include <stdio.h>

#include "graph/stream/kept.h"

void rig_create(rig *out, int parties) {
    *out = (rig){.options.device = "cpu", .members.parties = parties};
    MUST(key_generate(&out->user));
    memcpy(out->members.user, out->user.public_key, KEY_BYTES);
    for (int place = 0; place <= parties; place++) {
        MUST(key_generate(&out->keys[place]));
        memcpy(out->members.daemons[place], out->keys[place].public_key, KEY_BYTES);
    }
}

void rig_add_client(rig *self, const char *name) {
    cr_assert_lt(self->other_count, RIG_CLIENTS);
    self->others[self->other_count].name = name;
    MUST(key_generate(&self->others[self->other_count++].key));
}

static cluster_file *make_cluster_file(const rig *self) {
    cluster_file *cluster = NULL;
    MUST(local_cluster_file(&cluster, &self->members));
    local_set_ports(cluster, &self->ports);
    cluster->users = reallocarray(cluster->users, 1 + RIG_CLIENTS, sizeof *cluster->users);
    cr_assert(cluster->users);
    for (int i = 0; i < self->other_count; i++) {
        cluster_member *user = &cluster->users[cluster->user_count++];
        *user = (cluster_member){.role = ROLE_USER, .rights = RIGHT_CLIENT};
        (void)snprintf(user->name, sizeof user->name, "%s", self->others[i].name);
        memcpy(user->public_key, self->others[i].key.public_key, KEY_BYTES);
    }
    return cluster;
}

static void open_daemon(rig *self, int place) {
    static const char *const folders[] = {"0", "1", "2", "3", "4", "5", "6", "7", "8"};
    castor_daemon_options options = self->options;
    options.kind = place < self->members.parties ? CASTOR_SERVE_PARTY : CASTOR_SERVE_DEALER;
    options.state_directory = folders[place];
    key_pair key = self->keys[place];
    MUST(daemon_create(&self->daemons[place], make_cluster_file(self), &key, &options));
    MUST(daemon_listen(self->daemons[place]));
    self->ports.of[place] = self->daemons[place]->address.port;
}

static void *serve(void *daemon) {
    return castor_daemon_serve(daemon) == CASTOR_OK ? daemon : NULL;
}

castor_client *rig_client_named(rig *self, const char *name) {
    const key_pair *key = &self->user;
    for (int i = 0; i < self->other_count; i++)
        key = strcmp(self->others[i].name, name) == 0 ? &self->others[i].key : key;
    castor_client *client = NULL;
    MUST(client_create(&client, make_cluster_file(self), key));
    return client;
}

castor_client *rig_client(rig *self) {
    return rig_client_named(self, "local");
}

void rig_start(rig *self) {
    self->ports = (local_ports){0};
    for (int place = 0; place <= self->members.parties; place++)
        open_daemon(self, place);
    for (int place = 0; place <= self->members.parties; place++) {
        local_set_ports(self->daemons[place]->cluster, &self->ports);
        cr_assert_eq(pthread_create(&self->threads[place], NULL, serve, self->daemons[place]), 0);
    }
    self->client = rig_client(self);
}

static void stop_daemon(rig *self, int place) {
    void *served = NULL;
    castor_daemon_drain(self->daemons[place]);
    cr_assert(pthread_join(self->threads[place], &served) == 0 && served);
    castor_daemon_close(self->daemons[place]);
}

void rig_stop(rig *self) {
    castor_client_close(self->client);
    for (int place = self->members.parties; place >= 0; place--)
        stop_daemon(self, place);
}

void rig_restart(rig *self, int place) {
    stop_daemon(self, place);
    open_daemon(self, place);
    cr_assert_eq(pthread_create(&self->threads[place], NULL, serve, self->daemons[place]), 0);
}

int rig_jobs_in_hand(rig *self, int place) {
    castor_daemon *daemon = self->daemons[place];
    pthread_mutex_lock(&daemon->lock);
    int jobs = daemon->jobs;
    pthread_mutex_unlock(&daemon->lock);
    return jobs;
}

capacity_load rig_idle_load(rig *self, int place) {
    EVENTUALLY(rig_jobs_in_hand(self, place) == 0);
    return capacity_now(self->daemons[place]->capacity);
}

static castor_model *make_model(int64_t width, double factor) {
    graph *source = NULL;
    MUST(graph_create(&source, 16));
    castor_port port = {"x", CASTOR_FLOAT32, *SHAPE(CASTOR_FREE, width), {"batch"}};
    graph_edge *input = graph_add_input(source, &port);
    graph_edge *operands[] = {
        graph_add_node(source, NULL, "", "Relu", 17, &input, 1, 1)->out[0],
        graph_add_constant(source, "w", CASTOR_FLOAT32, SHAPE(width), NULL, SECRECY_UNDECIDED)};
    for (int64_t i = 0; i < width; i++)
        operands[1]->constant.values[i] = factor;
    graph_node *product = graph_add_node(source, NULL, "", "Mul", 17, operands, 2, 1);
    port.name = "y";
    graph_add_output(source, &port, product->out[0]);
    castor_model *model = NULL;
    MUST(model_from_graph(&model, source, 0));
    return model;
}

castor_status rig_put(rig *self, const char *name, int64_t width, double factor) {
    castor_model *model = make_model(width, factor);
    castor_status status = castor_client_put(self->client, name, model);
    castor_model_free(model);
    return status;
}

castor_status rig_put_running_sum(rig *self, const char *name, int64_t width) {
    graph *source = NULL;
    MUST(graph_create(&source, 16));
    castor_port port = {"x", CASTOR_FLOAT32, *SHAPE(CASTOR_FREE, width), {"batch"}};
    graph_edge *operands[2] = {graph_add_input(source, &port)};
    port.name = "sum";
    operands[1] = graph_add_input(source, &port);
    graph_edge *total = graph_add_node(source, NULL, "", "Add", 17, operands, 2, 1)->out[0];
    port.name = "y";
    graph_add_output(source, &port, total);
    port.name = "next";
    graph_add_output(source, &port, total);
    MUST(graph_keep(source, &(castor_kept){"next", "sum"}, 1));
    castor_model *model = NULL;
    MUST(model_from_graph(&model, source, 0));
    castor_status status = castor_client_put(self->client, name, model);
    castor_model_free(model);
    return status;
}

castor_array rig_input(int64_t rows, int64_t width, double first, double step) {
    castor_array input;
    MUST(castor_array_zeros(&input, CASTOR_FLOAT32, SHAPE(rows, width)));
    for (int64_t i = 0; i < rows * width; i++)
        input.values[i] = first + (double)i * step;
    return input;
}

castor_status rig_factor(double *factor, rig *self, const char *name, int64_t width) {
    castor_array ones = rig_input(1, width, 1, 0);
    castor_result *result = NULL;
    castor_status status = castor_client_run(&result, self->client, name, &ones, 1, NULL);
    *factor = result ? round(result->outputs[0].values[0]) : NAN;
    for (int64_t i = 0; result && i < width; i++)
        cr_assert_float_eq(result->outputs[0].values[i], *factor, 1e-3);
    castor_result_free(result);
    castor_array_free(&ones);
    return status;
}
