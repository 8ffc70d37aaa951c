#include "core/agent.h"

#include "util/memory.h"

#define FROM(state) (1U << AGENT_##state)
#define STAYING (FROM(IDLE) | FROM(RUNS_RAY) | FROM(HAS_FAILED) | FROM(HALTING))

/* An input with no row is one that events have overtaken. */
/* clang-format off */
static const struct transition {
    unsigned from;
    enum agent_input input;
    enum agent_state to;
    enum agent_action action;
} life[] = {
    {FROM(IDLE),       INPUT_PREPARE,         AGENT_RUNS_RAY,   DO_LAUNCH},
    {FROM(RUNS_RAY),   INPUT_LAUNCHER_ENDED,  AGENT_HAS_FAILED, DO_REPORT_FAILURE},
    {STAYING,          INPUT_HALT,            AGENT_HALTING,    DO_END_RAY},
    {FROM(HALTING),    INPUT_ALL_ENDED,       AGENT_IDLE,       DO_REPORT_HALTED},

    {STAYING,          INPUT_STOP,            AGENT_STOPPING,   DO_END_RAY},
    {STAYING,          INPUT_SIGTERM,         AGENT_STOPPING,   DO_SAY_FAREWELL_AND_END_RAY},
    {STAYING,          INPUT_SUPERVISOR_LOST, AGENT_STOPPING,   DO_COMPLAIN_AND_END_RAY},
    {FROM(STOPPING),   INPUT_ALL_ENDED,       AGENT_DONE,       DO_NOTHING},

    {STAYING,                     INPUT_STOP_WITH_LOGS,  AGENT_STOPPING_TO_SEND_LOGS, DO_END_RAY},
    {FROM(STOPPING_TO_SEND_LOGS), INPUT_SUPERVISOR_LOST, AGENT_STOPPING,              DO_NOTHING},
    {FROM(STOPPING_TO_SEND_LOGS), INPUT_ALL_ENDED,       AGENT_SENDS_LOGS,            DO_SEND_LOG},
    {FROM(SENDS_LOGS),            INPUT_MORE_LOG,        AGENT_SENDS_LOGS,            DO_SEND_LOG},
    {FROM(SENDS_LOGS),            INPUT_LOGS_SENT,       AGENT_DONE,                  DO_NOTHING},
    {FROM(SENDS_LOGS),            INPUT_SUPERVISOR_LOST, AGENT_DONE,                  DO_NOTHING},
};
/* clang-format on */

enum agent_action agent_step(enum agent_state *state, enum agent_input input)
{
    for (const struct transition *row = life; row < life + LENGTH(life); row++) {
        if ((row->from & 1U << *state) && row->input == input) {
            *state = row->to;
            return row->action;
        }
    }
    return DO_NOTHING;
}
