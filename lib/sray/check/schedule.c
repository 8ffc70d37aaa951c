/* The rounds are a sample of a round-robin tournament's, so partners are near and far alike. */
#include "check/schedule.h"

static int tournament_rounds(int nodes)
{
    return nodes % 2 ? nodes : nodes - 1;
}

/* At least three, so that a node which sits one out still meets two others: one partner cannot
 * show whose fault a bad link is. */
static int rounds(int nodes)
{
    int count = 3;

    while (count < 30 && 1 << count < nodes)
        count++;
    return count < tournament_rounds(nodes) ? count : tournament_rounds(nodes);
}

int schedule_steps(int nodes)
{
    return nodes == 1 ? 1 : 2 * rounds(nodes);
}

/* Partners' numbers add up to twice the round's. The node that this leaves alone gets the last. */
static int partner(int nodes, int round, int node)
{
    int circle = tournament_rounds(nodes);

    if (node == circle)
        return round;
    if (node == round)
        return circle < nodes ? circle : -1;
    return (2 * round + circle - node) % circle;
}

int schedule_target(int nodes, int step, int node)
{
    if (nodes == 1)
        return 0;

    int other = partner(nodes, step / 2 * tournament_rounds(nodes) / rounds(nodes), node);
    return other >= 0 && (node < other) == (step % 2 == 0) ? other : -1;
}
