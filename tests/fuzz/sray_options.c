/* Any words of plugstack.conf are refused with a reason, or can be put to use. */
#include "sray_fuzz.h"

#include "proto/ports.h"
#include "ray/memory_plan.h"
#include "ray/start_line.h"
#include "slurm/settings.h"

static void use(const json_t *settings)
{
    json_auto_t *node = record_new();
    struct memory_plan plan = memory_plan(setting(settings, OPTION_OBJECT_STORE), 1 << 30, 1 << 29);
    struct port_sequence ports = port_sequence(7, setting(settings, OPTION_PORTS));

    put_flag(node, "head", true);
    AUTO_STRV struct strv line = ray_start_line(NULL, node, settings, NULL);
    assert(!strv_contains(&line, "--block"));
    assert(plan.object_store >= OBJECT_STORE_MIN);
    assert(ports.count > 0 && ports.firsts[0] + PORT_BLOCK_SIZE <= 65536);
    assert(setting_seconds(settings, OPTION_START_TIMEOUT) > 0);
    free(plan.warning);
    free(plan.error);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = input_text(data, size);
    AUTO_STRV struct strv words = strv_split(text, "\n");
    struct options options = {0};

    for (size_t i = 0; i < words.count; i++) {
        *options.error = '\0';
        assert(options_set_site_key(&options, words.items[i]) == !*options.error);
    }
    json_auto_t *settings = settings_from(&options);
    use(settings);
    options_clear(&options);
    return 0;
}
