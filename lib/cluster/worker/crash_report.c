#include "cluster/worker/crash_report.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>

struct crash_report *crash_report_new(void)
{
    void *memory = mmap(NULL, sizeof(struct crash_report), PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    return memory == MAP_FAILED ? NULL : memory;
}

void crash_report_start_task(struct crash_report *report, const struct run *run, int64_t now)
{
    if (report->backtrace.signal) /* the program's own handler has dealt with that one */
        backtrace_catch_crashes(&report->backtrace);
    report->note[0] = '\0';
    atomic_store_explicit(&report->items_done, 0, memory_order_relaxed);
    atomic_store_explicit(&report->result_size, run->result_size, memory_order_relaxed);
    atomic_store_explicit(&report->started_at, now, memory_order_relaxed);
    atomic_store_explicit(&report->last_started, run->id, memory_order_release);
}

/* A stray write may have left anything in the report. */
struct blob *crash_report_read(const struct crash_report *report, struct death *death)
{
    int note = (int)strnlen(report->note, NOTE_SIZE);
    char *bytes = NULL;
    size_t size = 0;
    FILE *text = open_memstream(&bytes, &size);
    struct blob *payload = NULL;

    death->last_started = report->last_started;
    death->started_at = report->started_at;
    death->cause = report->cause;
    if (!text)
        return NULL;

    uint32_t done = report->items_done;
    if (done && report->result_size > BATCH_BYTES / done)
        done = 0;

    /* fclose() reports a failure of any of these. */
    (void)fwrite(report->results, report->result_size, done, text);
    while (note && report->note[note - 1] == '\n')
        note--;
    if (note)
        (void)fprintf(text, "\n%.*s", note, report->note);
    if (WIFSIGNALED(death->wait_status) && WTERMSIG(death->wait_status) == report->backtrace.signal)
        backtrace_print(&report->backtrace, text);
    if (fclose(text) == 0 && blob_from_user(bytes, size, &payload) == 0)
        death->items_done = done;
    free(bytes);
    return payload;
}
