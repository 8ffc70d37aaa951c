/* What goes wrong, and when. Faults go by steps and not by time, so that they meet work to disturb.
 */
#include "world.h"

/* The driver's node stays, and so does one with CPUs. */
static struct sim_node *expendable_node(void)
{
    struct sim_node *node = &world.nodes[draw(world.node_count)];
    size_t others = 0;

    for (size_t i = 0; i < world.node_count; i++) {
        const struct sim_node *other = &world.nodes[i];

        others += other != node && other->cpus && !other->is_dead && !other->is_draining;
    }
    return node != world.nodes && !node->is_dead && !node->is_draining && others ? node : NULL;
}

static void strike(void)
{
    struct sim_node *node = expendable_node();
    uint64_t choice = draw(world.weather == HARSH ? 12 : 8);

    if (choice < 4) {
        worker_end_any(choice < 2);
    } else if (choice == 4 && node) {
        ray_drain_node(node);
    } else if (choice < 9 && node && (world.weather == HARSH || !world.has_lost_a_node)) {
        world.has_lost_a_node = true;
        ray_lose_node(node);
    } else if (choice >= 9 && world.on_ray && draw(20) == 0) {
        ray_fail(NULL);
    } else if (choice >= 9) {
        stores_end_on(&world.nodes[draw(world.node_count)]);
    }
}

void faults_start(void)
{
    world.faults_left = world.weather == CALM ? 0 : 1 + (unsigned)draw(6);
    world.next_fault = draw(2000);
    world.is_short_of_memory = world.weather == HARSH && draw(4) == 0;
    world.allocation_odds = world.is_short_of_memory ? 20 << draw(6) : 0;
}

void faults_step(void)
{
    if (!world.faults_left || world.steps < world.next_fault || sched_is_closed(world.sched))
        return;
    world.faults_left--;
    world.next_fault = world.steps + draw(draw(2) ? 30 : 1000);
    strike();
}
