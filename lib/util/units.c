#include "util/units.h"

#include <inttypes.h>
#include <stdio.h>

struct short_text size_text(int64_t bytes)
{
    struct short_text result;
    double mebibytes = (double)bytes / (1 << 20);

    if (mebibytes < 1024)
        (void)snprintf(result.text, sizeof(result.text), "%.0f MiB", mebibytes);
    else
        (void)snprintf(result.text, sizeof(result.text), "%.1f GiB", mebibytes / 1024);
    return result;
}

struct short_text duration_text(int64_t seconds)
{
    struct short_text result;
    int64_t minutes = seconds / 60, hours = minutes / 60, days = hours / 24;
    int length = days ? snprintf(result.text, sizeof(result.text), "%" PRId64 "-", days) : 0;

    (void)snprintf(result.text + length, sizeof(result.text) - (size_t)length, "%0*d:%02d:%02d",
                   days ? 2 : 1, (int)(hours % 24), (int)(minutes % 60), (int)(seconds % 60));
    return result;
}

struct short_text count_text(int64_t count, const char *noun)
{
    struct short_text result;

    (void)snprintf(result.text, sizeof(result.text), "%" PRId64 " %.24s%s", count, noun,
                   count == 1 ? "" : "s");
    return result;
}
