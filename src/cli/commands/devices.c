#include "cli/commands/devices.h"

#include "castor/device.h"
#include "cli/command.h"
#include "cli/options.h"
#include "cli/output/table.h"

short_text device_name_at(int number) {
    short_text out = {"cpu"};
    if (number > 0)
        snprintf(out.text, sizeof out.text, "cuda:%d", number - 1);
    return out;
}

static json_t *describe(const char *name) {
    castor_device *device = NULL;
    bool usable = castor_device_open(&device, name) == CASTOR_OK;
    json_t *out =
        json_pack("{s:s, s:b, s:o, s:o}", "name", name, "available", usable, "description",
                  text_json(usable ? castor_device_description(device) : NULL), "problem",
                  text_json(usable ? NULL : castor_error()));
    castor_device_close(device);
    return must(out);
}

static void print_devices(const json_t *devices) {
    table *rows = table_new("device|state|details");
    for (size_t i = 0; i < json_array_size(devices); i++) {
        const json_t *each = json_array_get(devices, i);
        bool usable = json_is_true(json_object_get(each, "available"));
        table_cell(rows, "%s", json_string_value(json_object_get(each, "name")));
        table_cell(rows, "%s", usable ? "available" : "unavailable");
        table_cell(rows, "%s",
                   json_string_value(json_object_get(each, usable ? "description" : "problem")));
    }
    table_print(rows, stdout);
}

static int list_devices(const call *self) {
    json_t *devices = must(json_array());
    int gpus = castor_cuda_device_count();
    for (int number = 0; number <= gpus; number++)
        json_array_append_new(devices, describe(device_name_at(number).text));
    if (gpus == 0)
        json_array_append_new(devices, describe("cuda"));
    if (call_has(self, &option_json))
        print_json(json_pack("{s:O}", "devices", devices));
    else
        print_devices(devices);
    json_decref(devices);
    return 0;
}

const command devices_command = {
    .name = "devices",
    .summary = "List the CPU and the GPUs of this host",
    .details = "Each GPU is tried on known answers. For one that cannot be used, it says why.",
    .example = "castor devices",
    .options = {&option_json},
    .run = list_devices,
};
