#ifndef SRAY_CLI_DOCTOR_DOCTOR_H
#define SRAY_CLI_DOCTOR_DOCTOR_H

/* `sray doctor`, which exits with 1 on a problem; and its part on each of a job's nodes. */
int doctor_main(int argc, char **argv);
int examine_main(int argc, char **argv);

#endif
