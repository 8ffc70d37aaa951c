/* This asks the kernel by ioctl, since /sys/class/net shows the network namespace of whoever
 * mounted it, which need not be the job's. */
#include "hardware/interfaces.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fnmatch.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <string.h>
#include <sys/ioctl.h>

#include <linux/ethtool.h>
#include <linux/sockios.h>

#include "hardware/fabric.h"
#include "util/io.h"
#include "util/record.h"

bool interface_is_private(const char *name, const char *address)
{
    static const char *const patterns[] = {
        "docker*", "br-????????????", "podman*",  "cni*",   "virbr*",  "lx[cd]br*",    "vboxnet*",
        "vmnet*",  "flannel*",        "cilium_*", "kube-*", "tmfifo*", "nodelocaldns", "idrac",
    };

    for (size_t i = 0; i < LENGTH(patterns); i++) {
        if (fnmatch(patterns[i], name, 0) == 0)
            return true;
    }
    return starts_with(address, "169.254.");
}

static bool ask_link(int fd, const char *name, unsigned long question, struct ifreq *request)
{
    memcpy(request->ifr_name, name, strnlen(name, IFNAMSIZ - 1));
    return ioctl(fd, question, request) == 0;
}

static int64_t link_mbps(int fd, const char *name)
{
    struct ethtool_cmd settings = {.cmd = ETHTOOL_GSET};
    struct ifreq request = {.ifr_data = (char *)&settings};

    if (!ask_link(fd, name, SIOCETHTOOL, &request))
        return 0;
    uint32_t speed = ethtool_cmd_speed(&settings);
    return speed == (uint32_t)SPEED_UNKNOWN ? 0 : speed;
}

static const char *link_kind(int fd, const struct ifaddrs *entry, const char *address,
                             const json_t *rdma)
{
    struct ifreq request = {0};
    json_t *port;
    size_t i;

    if (starts_with(address, "127.")) /* not by name: routed sites keep a real address on lo */
        return "loopback";
    if (interface_is_private(entry->ifa_name, address))
        return "private";
    if (ask_link(fd, entry->ifa_name, SIOCGIFHWADDR, &request) &&
        request.ifr_hwaddr.sa_family == ARPHRD_INFINIBAND)
        return "infiniband";
    json_array_foreach (rdma, i, port) {
        if (get_flag(port, "active") && fabric_gid(port, address))
            return "roce";
    }
    return "ethernet";
}

static json_t *describe(int fd, const struct ifaddrs *entry, const json_t *rdma)
{
    const struct sockaddr_in *own = (const struct sockaddr_in *)entry->ifa_addr;
    const struct sockaddr_in *mask = (const struct sockaddr_in *)entry->ifa_netmask;
    char address[INET_ADDRSTRLEN];

    if (!own || !mask || own->sin_family != AF_INET || !(entry->ifa_flags & IFF_RUNNING) ||
        !inet_ntop(AF_INET, &own->sin_addr, address, sizeof(address)))
        return NULL;

    json_t *record = record_new();
    put_text(record, "name", entry->ifa_name);
    put_text(record, "address", address);
    put_number(record, "prefix", __builtin_popcount(mask->sin_addr.s_addr));
    put_text(record, "kind", link_kind(fd, entry, address, rdma));
    put_number(record, "mbps", link_mbps(fd, entry->ifa_name));
    return record;
}

json_t *interfaces_survey(const json_t *rdma, struct strv *warnings)
{
    json_t *interfaces = list_new();
    struct ifaddrs *entries;
    int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);

    if (fd < 0 || getifaddrs(&entries) < 0) {
        strv_addf(warnings, "cannot list the network interfaces: %s", strerror(errno));
    } else {
        for (const struct ifaddrs *entry = entries; entry; entry = entry->ifa_next)
            list_add(interfaces, describe(fd, entry, rdma));
        freeifaddrs(entries);
    }
    close_fd(&fd);
    return interfaces;
}
