#include "cluster/api/journal.h"

#include "cluster/api/request.h"
#include "util/clock.h"
#include "util/hash.h"
#include "util/io.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define SYNC_NS NS_PER_SECOND

enum {
    VERSION = 1,
    TIME_PER_SYNC = 20, /* a slow disk is synced less often, so that it costs 5% at most */
    SMALL_RECORD = 16 << 10,
    READ_AHEAD = 1 << 20
};

static const char magic[24] = "libcluster map journal\n";

/* All numbers in the file are little-endian. */
struct header {
    char magic[sizeof magic];
    uint64_t version;
    char function[128];
    uint64_t count, item_size, result_size, items_hash, inputs_hash;
    uint64_t checksum;
};

/* The results follow it. */
struct record {
    uint64_t first, count, checksum;
};

_Static_assert(sizeof(struct header) == 208 && CLUSTER_MAX_NAME < 128, "the format is fixed");

/* Of the part of the file that is in memory. */
struct reader {
    char *bytes;
    uint64_t start, size, file_size;
};

static int fail_on(const struct journal *journal, const char *action)
{
    bool is_full = errno == ENOSPC || errno == EDQUOT || errno == EFBIG;
    char reason[128];

    return fail(CLUSTER_ESYSTEM, "cannot %s the journal %s: %s%s", action, journal->path,
                strerror_r(errno, reason, sizeof reason),
                is_full ? "; make room and run again, to go on from what it holds" : "");
}

static uint64_t header_checksum(const struct header *header)
{
    return hash_bytes(HASH_SEED, header, offsetof(struct header, checksum));
}

static uint64_t record_checksum(const struct journal *journal, const struct record *record,
                                const void *results)
{
    return hash_bytes(hash_bytes(journal->seed, record, offsetof(struct record, checksum)), results,
                      le64toh(record->count) * journal->result_size);
}

static struct header header_for(const struct journal_subject *subject)
{
    struct header header = {.version = htole64(VERSION),
                            .count = htole64(subject->count),
                            .item_size = htole64(subject->item_size),
                            .result_size = htole64(subject->result_size),
                            .items_hash = htole64(subject->items_hash),
                            .inputs_hash = htole64(subject->inputs_hash)};

    memcpy(header.magic, magic, sizeof magic);
    memcpy(header.function, subject->function, strlen(subject->function));
    header.checksum = htole64(header_checksum(&header));
    return header;
}

/* What is wrong with a whole header, as the end of a sentence; or NULL. */
static const char *objection(const struct header *found, const struct header *own)
{
    if (found->version != own->version)
        return "has a format of a later libcluster; use that one";
    if (le64toh(found->checksum) != header_checksum(found))
        return "has a damaged header; delete it to start again";
    if (memcmp(found->function, own->function, sizeof own->function) != 0)
        return "is of another function; delete it, or name another file";
    if (found->count != own->count || found->item_size != own->item_size ||
        found->items_hash != own->items_hash)
        return "is of other items; delete it, or name another file. If they are the same, set the "
               "padding in their struct to zero";
    if (found->result_size != own->result_size)
        return "has results of another size; delete it, or name another file";
    if (found->inputs_hash != own->inputs_hash)
        return "is of other inputs; delete it, or name another file";
    return NULL;
}

/* The bytes must be within the file. They last until the next call. */
static int read_at(const struct journal *journal, struct reader *reader, uint64_t offset,
                   uint64_t size, const char **bytes)
{
    if (!reader->bytes || offset + size > reader->start + reader->size) {
        uint64_t left = reader->file_size - offset, wanted = size + READ_AHEAD;

        free(reader->bytes);
        *reader = (struct reader){NULL, offset, 0, reader->file_size};
        wanted = wanted < left ? wanted : left;
        if (!(reader->bytes = malloc(wanted + 1)))
            return fail_memory();
        while (reader->size < wanted) {
            ssize_t got = pread(journal->fd, reader->bytes + reader->size, wanted - reader->size,
                                (off_t)(offset + reader->size));

            errno = got ? errno : EIO;
            if (got <= 0 && errno != EINTR)
                return fail_on(journal, "read");
            reader->size += got > 0 ? (uint64_t)got : 0;
        }
    }
    *bytes = reader->bytes + (offset - reader->start);
    return 0;
}

/* `end` stays 0 if the file is new, or its maker was killed before the header was whole. */
static int read_header(const struct journal *journal, struct reader *reader,
                       const struct header *own, uint64_t *end)
{
    struct header found;
    size_t size = reader->file_size < sizeof found ? reader->file_size : sizeof found;
    const char *bytes, *why;
    int error = read_at(journal, reader, 0, size, &bytes);

    if (error)
        return error;
    if (memcmp(bytes, magic, size < sizeof magic ? size : sizeof magic) != 0)
        return fail(CLUSTER_EINVAL, "%s is not a journal; name another file", journal->path);
    if (size < sizeof found)
        return 0;
    memcpy(&found, bytes, size);
    if ((why = objection(&found, own)))
        return fail(CLUSTER_EINVAL, "the journal %s %s", journal->path, why);
    *end = sizeof found;
    return 0;
}

/* Moves `end` past each record, up to the first that is torn. */
static int read_records(const struct journal *journal, struct reader *reader, uint64_t items,
                        uint64_t *end, journal_visit_fn *visit, void *context)
{
    struct record record;
    const char *bytes;

    while (reader->file_size - *end >= sizeof record) {
        int error = read_at(journal, reader, *end, sizeof record, &bytes);

        if (error)
            return error;
        memcpy(&record, bytes, sizeof record);

        uint64_t first = le64toh(record.first), count = le64toh(record.count);
        uint64_t start = *end + sizeof record, size = count * journal->result_size;
        if (first >= items || count > items - first || size > reader->file_size - start)
            break;
        if ((error = read_at(journal, reader, start, size, &bytes)))
            return error;
        if (le64toh(record.checksum) != record_checksum(journal, &record, bytes))
            break;
        visit(context, first, count, bytes);
        *end = start + size;
    }
    return 0;
}

/* Where a file system has no locks, as Lustre may not, the checksums must do. */
static int open_and_lock(struct journal *journal, uint64_t *size)
{
    struct stat status;

    journal->fd = open(journal->path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY, 0666);
    if (journal->fd < 0)
        return fail_on(journal, "open");
    if (flock(journal->fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
        return fail(CLUSTER_ESTATE,
                    "the journal %s is in use by another map; wait for that, or name another file",
                    journal->path);
    if (fstat(journal->fd, &status) < 0)
        return fail_on(journal, "read");
    if (!S_ISREG(status.st_mode))
        return fail(CLUSTER_EINVAL, "the journal %s is not a regular file", journal->path);
    *size = (uint64_t)status.st_size;
    return 0;
}

int journal_open(struct journal *journal, const char *path, const struct journal_subject *subject,
                 journal_visit_fn *visit, void *context)
{
    struct header own = header_for(subject);
    struct reader reader = {0};
    uint64_t end = 0;

    *journal = (struct journal){path, -1, subject->result_size, le64toh(own.checksum), false, 0};

    int error = open_and_lock(journal, &reader.file_size);
    if (!error)
        error = read_header(journal, &reader, &own, &end);
    if (!error && end)
        error = read_records(journal, &reader, subject->count, &end, visit, context);
    if (!error && end < reader.file_size && ftruncate(journal->fd, (off_t)end) < 0)
        error = fail_on(journal, "write");
    if (!error && !end && (write_all(journal->fd, &own, sizeof own) || fdatasync(journal->fd)))
        error = fail_on(journal, "write");
    free(reader.bytes);
    journal->sync_at = clock_ns() + SYNC_NS;
    if (error)
        close_fd(&journal->fd);
    return error;
}

int journal_append(struct journal *journal, size_t first, size_t count, const void *results)
{
    struct {
        struct record record;
        char results[SMALL_RECORD];
    } whole;
    size_t size = count * journal->result_size, joined = size <= SMALL_RECORD ? size : 0;

    whole.record = (struct record){htole64(first), htole64(count), 0};
    whole.record.checksum = htole64(record_checksum(journal, &whole.record, results));
    memcpy(whole.results, results, joined);
    journal->is_unsynced = true;
    if (write_all(journal->fd, &whole, sizeof whole.record + joined) < 0 ||
        write_all(journal->fd, results, size - joined) < 0)
        return fail_on(journal, "write");
    return 0;
}

int journal_sync_if_due(struct journal *journal)
{
    int64_t start = journal->is_unsynced ? clock_ns() : -1;

    if (start < journal->sync_at)
        return 0;
    if (fdatasync(journal->fd) < 0)
        return fail_on(journal, "write");

    int64_t pause = (clock_ns() - start) * TIME_PER_SYNC;
    journal->sync_at = start + (pause > SYNC_NS ? pause : SYNC_NS);
    journal->is_unsynced = false;
    return 0;
}

/* A child that the program has forked would otherwise keep the lock. */
int journal_close(struct journal *journal)
{
    journal->sync_at = 0;

    int error = journal_sync_if_due(journal);
    (void)flock(journal->fd, LOCK_UN);
    close_fd(&journal->fd);
    return error;
}
