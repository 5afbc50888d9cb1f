/* Requests are answered on nng's threads, so they never wait for a disk or a device. nng frees the
 * handler, and with it the page_server, some time after the server is released. Until then `lock`
 * guards `daemon`, and is held for a whole answer. */
#include "daemon/watch/pages.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <nng/nng.h>
#include <nng/supplemental/http/http.h>
#include <stdlib.h>
#include <string.h>

#include "base/process/memory.h"
#include "base/util.h"
#include "daemon/daemon.h"

struct page_server {
    pthread_mutex_t lock;
    castor_daemon *daemon; /* NULL once closed */
    nng_http_server *server;
};

static const char *why_unhealthy(castor_daemon *daemon) {
    pthread_mutex_lock(&daemon->lock);
    bool broken = daemon->device_failure[0];
    pthread_mutex_unlock(&daemon->lock);
    return broken ? "the device is broken\n" : NULL;
}

/* The other daemons do not count: they find this one through its being ready. */
static const char *why_unready(castor_daemon *daemon) {
    const char *why = why_unhealthy(daemon);
    if (!why && daemon->drain_wanted)
        why = "it is shutting down\n";
    return !why && daemon->store_lost ? "its store is lost\n" : why;
}

static void print_metrics(FILE *out, castor_daemon *daemon) {
    scheduler_load jobs = scheduler_now(daemon->scheduler);
    capacity_load memory = capacity_now(daemon->capacity);
    metric_heading(out, "castor_info", "gauge", "Which daemon this is.");
    fprintf(out, "castor_info{version=\"%s\",role=\"%s\",replica=\"%d\",device=\"%s\"} 1\n",
            castor_version(), role_name(daemon->role), daemon->cluster->replica,
            capacity_device(daemon->capacity)->name);
    metric_print(out, "castor_ready", "gauge", "1 if it takes new jobs.", !why_unready(daemon));
    tally_print(out, &daemon->tally);
    metric_heading(out, "castor_jobs_in_hand", "gauge", "Jobs that have not ended, by state.");
    fprintf(out, "castor_jobs_in_hand{state=\"running\"} %d\n", jobs.running);
    fprintf(out, "castor_jobs_in_hand{state=\"waiting\"} %d\n", jobs.queued);
    metric_print(out, "castor_places", "gauge", "How many jobs may compute at once.",
                 (uint64_t)jobs.places);
    metric_print(out, "castor_models", "gauge", "Stored models.", daemon->model_count);
    metric_print(out, "castor_memory_bytes", "gauge", "What models, plans and jobs take.",
                 memory.used);
    metric_print(out, "castor_memory_budget_bytes", "gauge", "The most that they may take.",
                 memory.budget);
    metric_print(out, "process_resident_memory_bytes", "gauge", "Resident memory of the process.",
                 memory_resident());
}

static bool is_path(const char *uri, const char *path) {
    return strcspn(uri, "?") == strlen(path) && strncmp(uri, path, strlen(path)) == 0;
}

/* nng gives a response its length only with a body. */
static int fill_text(nng_http_res *response, uint16_t status, const char *text) {
    int problem = nng_http_res_set_status(response, status);
    return problem ? problem : nng_http_res_copy_data(response, text, strlen(text));
}

static int fill_probe(nng_http_res *response, const char *why_not) {
    return why_not ? fill_text(response, NNG_HTTP_STATUS_SERVICE_UNAVAILABLE, why_not)
                   : fill_text(response, NNG_HTTP_STATUS_OK, "ok\n");
}

static int fill_metrics(nng_http_res *response, castor_daemon *daemon) {
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        return NNG_ENOMEM;
    print_metrics(out, daemon);
    int problem = fclose(out) == 0 ? nng_http_res_copy_data(response, text, size) : NNG_ENOMEM;
    free(text);
    return problem;
}

static int fill(nng_http_res *response, castor_daemon *daemon, const char *uri) {
    int problem = nng_http_res_set_header(response, "Content-Type",
                                          "text/plain; version=0.0.4; charset=utf-8");
    if (problem || !daemon)
        return problem ? problem : NNG_ECLOSED;
    if (is_path(uri, "/metrics"))
        return fill_metrics(response, daemon);
    if (is_path(uri, "/healthz"))
        return fill_probe(response, why_unhealthy(daemon));
    if (is_path(uri, "/readyz"))
        return fill_probe(response, why_unready(daemon));
    return fill_text(response, NNG_HTTP_STATUS_NOT_FOUND, "try /metrics, /healthz or /readyz\n");
}

static void answer(nng_aio *asked) {
    page_server *self = nng_http_handler_get_data(nng_aio_get_input(asked, 1));
    nng_http_res *response = NULL;
    int problem = nng_http_res_alloc(&response);
    if (!problem) {
        pthread_mutex_lock(&self->lock);
        problem = fill(response, self->daemon, nng_http_req_get_uri(nng_aio_get_input(asked, 0)));
        pthread_mutex_unlock(&self->lock);
    }
    if (problem)
        nng_http_res_free(response);
    else
        nng_aio_set_output(asked, 0, response);
    nng_aio_finish(asked, problem);
}

/* Takes over `self`, even on failure. */
static int add_handler(page_server *self) {
    nng_http_server *server = self->server;
    nng_http_handler *handler = NULL;
    int problem = nng_http_handler_alloc(&handler, "/", answer);
    if (problem) {
        free(self);
        return problem;
    }
    /* These fail only for a handler that is in use. */
    (void)nng_http_handler_set_data(handler, self, free);
    (void)nng_http_handler_set_tree(handler);
    (void)nng_http_handler_collect_body(handler, true, 0);
    problem = nng_http_server_add_handler(server, handler);
    if (problem)
        nng_http_handler_free(handler);
    return problem;
}

static int start(page_server **out, castor_daemon *daemon, const char *tcp_url) {
    char text[URL_BYTES + 8];
    nng_url *url = NULL;
    nng_http_server *server = NULL;
    (void)snprintf(text, sizeof text, "http%s", tcp_url + strlen("tcp"));
    int problem = nng_url_parse(&url, text);
    if (problem)
        return problem;
    problem = nng_http_server_hold(&server, url);
    nng_url_free(url);
    if (problem)
        return problem;
    page_server *self = malloc(sizeof *self);
    if (self)
        *self = (page_server){PTHREAD_MUTEX_INITIALIZER, daemon, server};
    problem = self ? add_handler(self) : NNG_ENOMEM;
    problem = problem ? problem : nng_http_server_start(server);
    if (problem)
        nng_http_server_release(server);
    else
        *out = self;
    return problem;
}

static castor_status open_first(page_server **out, castor_daemon *daemon, net_address *address) {
    char urls[MAX_URLS][URL_BYTES];
    size_t count = 0;
    TRY(address_resolve(urls, &count, address));
    int problem = NNG_EADDRINVAL;
    for (size_t i = 0; i < count && problem && problem != NNG_EADDRINUSE; i++)
        problem = start(out, daemon, urls[i]);
    if (problem)
        return FAIL(CASTOR_NETWORK, "%s", nng_strerror(problem));
    nng_sockaddr bound;
    if (address->port == 0 && nng_http_server_get_addr((*out)->server, &bound) == 0)
        address->port =
            ntohs(bound.s_family == NNG_AF_INET ? bound.s_in.sa_port : bound.s_in6.sa_port);
    return CASTOR_OK;
}

castor_status pages_open(page_server **out, castor_daemon *daemon, net_address *address) {
    char text[ADDRESS_TEXT_BYTES];
    *out = NULL;
    if (open_first(out, daemon, address) == CASTOR_OK)
        return CASTOR_OK;
    return FAIL(CASTOR_NETWORK, "cannot serve metrics on %s: %s", address_format(text, address),
                castor_error());
}

void pages_close(page_server *self) {
    if (!self)
        return;
    nng_http_server *server = self->server;
    pthread_mutex_lock(&self->lock);
    self->daemon = NULL;
    pthread_mutex_unlock(&self->lock);
    nng_http_server_stop(server);
    nng_http_server_release(server);
}
