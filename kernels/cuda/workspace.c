/* `joining` guards `workspaces` and each one's count of users. */
#include "kernels/cuda/workspace.h"

#include <sodium.h>
#include <stdlib.h>

#include "base/status.h"

static cuda_workspace *workspaces[MOST_DEVICES];
static pthread_mutex_t joining = PTHREAD_MUTEX_INITIALIZER;

static void open_area(cuda_instance *self, cuda_area *area, uint8_t *memory) {
    *area = (cuda_area){.lock = PTHREAD_MUTEX_INITIALIZER, .memory = memory};
    cuda_make_event(self, &area->vacated);
}

static void destroy(cuda_instance *self, cuda_workspace *shared) {
    cuda_release(&self->base, shared->products.memory, shared->bytes);
    cuda_drop_event(shared->products.vacated);
    for (size_t i = 0; i < TRANSIT_AREAS; i++)
        cuda_drop_event(shared->transit[i].vacated);
    free(shared);
}

static castor_status equip(cuda_instance *self, cuda_workspace *shared) {
    size_t chunk = self->base.chunk_bytes, products = self->tile_bytes + cuda_scratch_bytes(self);
    uint8_t *memory = NULL;
    shared->bytes = products + TRANSIT_AREAS * chunk;
    TRY(cuda_alloc(&self->base, (void **)&memory, shared->bytes));
    open_area(self, &shared->products, memory);
    for (size_t i = 0; i < TRANSIT_AREAS; i++)
        open_area(self, &shared->transit[i], memory + products + i * chunk);
    return cuda_failure(self);
}

static castor_status create(cuda_workspace **out, cuda_instance *self) {
    cuda_workspace *shared = calloc(1, sizeof *shared);
    if (!shared)
        return FAIL_NO_MEMORY();
    castor_status status = equip(self, shared);
    if (status == CASTOR_OK)
        *out = shared;
    else
        destroy(self, shared);
    return status;
}

castor_status cuda_workspace_join(cuda_instance *self) {
    cuda_workspace **place = &workspaces[self->device];
    pthread_mutex_lock(&joining);
    castor_status status = *place ? CASTOR_OK : create(place, self);
    self->workspace = *place;
    if (self->workspace) {
        self->workspace->users++;
        self->base.workspace_bytes = self->workspace->bytes;
    }
    pthread_mutex_unlock(&joining);
    return status;
}

void cuda_workspace_leave(cuda_instance *self) {
    if (!self->workspace)
        return;
    cuda_finish(self);
    pthread_mutex_lock(&joining);
    if (--self->workspace->users == 0) {
        destroy(self, self->workspace);
        workspaces[self->device] = NULL;
    }
    pthread_mutex_unlock(&joining);
}

bool cuda_area_take(cuda_instance *self, cuda_area *area, cudaStream_t stream) {
    pthread_mutex_lock(&area->lock);
    cudaError_t result = cudaStreamWaitEvent(stream, area->vacated, 0);
    cuda_note(self, result, "ordering work");
    return result == cudaSuccess;
}

/* A failed instance may have queued work there too, and its stream may not follow the last user. */
void cuda_area_give(cuda_instance *self, cuda_area *area, cudaStream_t stream) {
    if (self->failure != cudaSuccess ||
        !cuda_note(self, cudaEventRecord(area->vacated, stream), "ordering work"))
        cuda_finish(self);
    pthread_mutex_unlock(&area->lock);
}

static void wipe_area(cuda_instance *self, cuda_area *area) {
    bool has_scratch = area == &self->workspace->products;
    if (cuda_area_take(self, area, self->stream) && area->written &&
        cuda_erase(self, area->memory, area->written) &&
        (!has_scratch ||
         cuda_erase(self, area->memory + self->tile_bytes, cuda_scratch_bytes(self))))
        area->written = 0;
    cuda_area_give(self, area, self->stream);
}

/* Nothing in an area is needed after its turn, so this may wipe what other jobs have left too. */
void cuda_wipe(backend *self) {
    cuda_instance *gpu = cuda_instance_of(self);
    cuda_enter(gpu);
    wipe_area(gpu, &gpu->workspace->products);
    for (size_t i = 0; i < TRANSIT_AREAS; i++)
        wipe_area(gpu, &gpu->workspace->transit[i]);
    cuda_finish(gpu);
    sodium_memzero(gpu->staging.memory, gpu->staging.written);
    gpu->staging.written = 0;
}
