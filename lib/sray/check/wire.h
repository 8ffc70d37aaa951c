/* Blocking transfers between two probes, bounded by the socket's time limit. On failure they
 * return false or NULL, with errno set. */
#ifndef SRAY_CHECK_WIRE_H
#define SRAY_CHECK_WIRE_H

#include <jansson.h>
#include <stdbool.h>

#include "util/buffer.h"

bool wire_limit(int fd, int seconds);
bool wire_send(int fd, const void *data, size_t size);
bool wire_receive(int fd, void *data, size_t size);
bool wire_send_record(int fd, const json_t *record);
json_t *wire_receive_record(int fd);

/* Reads what `fd` has, and adds each whole line that is a record to `records`. Other text, such as
 * a site's task prolog prints, is dropped. False at the end of the input. */
struct inbox {
    struct buffer pending;
    size_t searched;
};
bool wire_read_lines(int fd, struct inbox *inbox, json_t *records);

#endif
