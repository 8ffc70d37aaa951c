/* An agent's decisions: what becomes of Ray's processes on its node, and of itself. */
#ifndef SRAY_CORE_AGENT_H
#define SRAY_CORE_AGENT_H

enum agent_state {
    AGENT_IDLE,
    AGENT_RUNS_RAY, /* from PREPARE on */
    AGENT_HAS_FAILED,
    AGENT_HALTING,
    AGENT_STOPPING,
    AGENT_STOPPING_TO_SEND_LOGS,
    AGENT_SENDS_LOGS,
    AGENT_DONE,
};

enum agent_input {
    INPUT_PREPARE,
    INPUT_HALT,
    INPUT_STOP,
    INPUT_STOP_WITH_LOGS,
    INPUT_MORE_LOG,
    INPUT_LAUNCHER_ENDED,
    INPUT_ALL_ENDED, /* of Ray's processes, after DO_END_RAY */
    INPUT_LOGS_SENT,
    INPUT_SIGTERM,
    INPUT_SUPERVISOR_LOST,
};

enum agent_action {
    DO_NOTHING,
    DO_LAUNCH,
    DO_REPORT_FAILURE,
    DO_END_RAY,
    DO_SAY_FAREWELL_AND_END_RAY,
    DO_COMPLAIN_AND_END_RAY,
    DO_REPORT_HALTED,
    DO_SEND_LOG,
};

enum agent_action agent_step(enum agent_state *state, enum agent_input input);

#endif
