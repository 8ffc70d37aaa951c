#include "check/wire.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>

#include "util/record.h"

enum {
    MAX_RECORD = 4096
};

bool wire_limit(int fd, int seconds)
{
    struct timeval limit = {.tv_sec = seconds};

    return setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof(limit)) == 0 &&
           setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit)) == 0;
}

/* Counts what a send or a receive moved. False if the transfer cannot go on. */
static bool advance(size_t *done, ssize_t moved)
{
    if (moved > 0)
        *done += (size_t)moved;
    else if (moved == 0)
        errno = ECONNRESET;
    else if (errno == EAGAIN)
        errno = ETIMEDOUT;
    return moved > 0 || errno == EINTR;
}

bool wire_send(int fd, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        if (!advance(&done, send(fd, (const char *)data + done, size - done, MSG_NOSIGNAL)))
            return false;
    }
    return true;
}

bool wire_receive(int fd, void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        if (!advance(&done, recv(fd, (char *)data + done, size - done, 0)))
            return false;
    }
    return true;
}

bool wire_send_record(int fd, const json_t *record)
{
    AUTO_FREE char *text = record_encode(record);
    uint32_t size = htonl((uint32_t)strlen(text));

    return wire_send(fd, &size, sizeof(size)) && wire_send(fd, text, strlen(text));
}

json_t *wire_receive_record(int fd)
{
    char text[MAX_RECORD];
    uint32_t size;

    if (!wire_receive(fd, &size, sizeof(size)))
        return NULL;
    size = ntohl(size);
    if (size <= sizeof(text) && !wire_receive(fd, text, size))
        return NULL;

    json_t *record = size <= sizeof(text) ? record_decode(text, size) : NULL;
    if (!record)
        errno = EPROTO;
    return record;
}

bool wire_read_lines(int fd, struct inbox *inbox, json_t *records)
{
    bool is_open = buffer_read(&inbox->pending, fd) == 0;

    for (char *line; (line = buffer_take_line(&inbox->pending, &inbox->searched)); free(line))
        list_add(records, record_decode(line, strlen(line)));
    if (!is_open)
        buffer_clear(&inbox->pending);
    return is_open;
}
