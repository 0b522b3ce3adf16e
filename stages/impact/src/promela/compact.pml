/* One process carries a defect from node to node, and blocks at the end if any is affected.
 *
 * Taking one more edge never spares a node. So two kinds of run bound all others: the worst takes
 * every edge, and the best take only what they must. With EVERY_RUN, all runs are possible.
 *
 *     spin -DEVERY_RUN model.pml             simulates
 *     spin -run -DVECTORSZ=999999 model.pml  verifies: a stall is an invalid end state
 */

/* NETWORK */

bool affected[NODES], done[NODES], end_reached;
bool is_worst;
/* For each node: how many of its inputs are affected, and a slot that has brought a defect, plus 1. */
short lost[NODES];
int cause[NODES];
/* The affected nodes in order. Those before `head` have passed the defect on. */
short queue[NODES];
int scenario, head, tail, node, slot, open_choice;

/* These outlast a run: the nodes that some best run has spared, and how many choices were made. */
hidden byte search_spared[NODES];
hidden int search_choices;

#ifdef EVERY_RUN
#define MAY true
#define MAY_NOT true
#define STEP
#define RUN
#else
#define MAY is_worst
#define MAY_NOT (!is_worst)
#define STEP d_step
#define RUN atomic
#endif

inline decide() {
    if
    :: affected[node] || !cause[node]
    :: else ->
        if
        :: lost[node] >= net_spare[node] || MAY ->
            printf("edge %d defect\n", net_edge[cause[node] - 1]);
            affected[node] = true; queue[tail] = node; tail++
        :: lost[node] < net_spare[node] && MAY_NOT
        fi
    fi
}

inline take() {
    cause[node] = (affected[node] -> cause[node] : slot + 1)
}

inline spread() {
    do
    :: head < tail ->
        for (slot : net_first[queue[head]] .. net_first[queue[head] + 1] - 1) {
            node = net_target[slot];
            lost[node]++;
            if
            :: node == queue[0]
            :: node != queue[0] && (net_is_mandatory[slot] || MAY) -> take()
            :: node != queue[0] && !net_is_mandatory[slot] && MAY_NOT
            fi;
            decide()
        };
        head++
    :: else -> break
    od;
    skip
}

/* Finds a choice of an affected node of which no edge is taken yet, or else gives CHOICES. */
inline find_choice() {
    for (open_choice : 0 .. CHOICES - 1) {
        node = net_chooser[open_choice];
        slot = net_choice_first[open_choice];
        if
        :: affected[node] || (HAS_DEFECT && node == queue[0]) ->
            do
            :: slot <= net_choice_last[open_choice] && !cause[net_target[slot]] && net_target[slot] != queue[0] -> slot++
            :: else -> break
            od
        :: else
        fi;
        if
        :: slot > net_choice_last[open_choice] -> break
        :: else
        fi
    };
#ifndef EVERY_RUN
    /* More choices show nothing new once each node is either affected here or known to be spared. */
    node = 0;
    do
    :: node < NODES && (affected[node] || search_spared[node] || node == queue[0]) -> node++
    :: else -> break
    od;
    search_choices++;
    open_choice = (node == NODES || search_choices > CHOICE_LIMIT -> CHOICES : open_choice);
#endif
    skip
}

active proctype network() {
    RUN {
        select (scenario : 0 .. SCENARIOS - 1);
        if
        :: is_worst = true
        :: d_step {
                for (node : 0 .. NODES - 1) { search_spared[node] = false };
                search_choices = 0
            }
        fi;
        queue[0] = net_source[scenario];
        tail = HAS_DEFECT;
        do
        :: STEP { spread() };
            d_step { find_choice() };
            if
            :: open_choice == CHOICES -> break
            :: else ->
                select (slot : net_choice_first[open_choice] .. net_choice_last[open_choice]);
                skip;  /* SPIN lets no loop end straight into a d_step. */
                STEP { node = net_target[slot]; take(); decide() }
            fi
        od;
        skip;
        d_step {
            end_reached = true;
            for (node : 0 .. NODES - 1) {
                done[node] = !affected[node];
                end_reached = end_reached && (done[node] || !net_is_end[node]);
                search_spared[node] = search_spared[node] || done[node]
            };
            c_code {
                printf("outcome %d %d", now.scenario, !now.is_worst && search_choices > CHOICE_LIMIT);
                for (int i = 1; i < now.tail; i++) printf(" %d", net_edge[now.cause[now.queue[i]] - 1]);
                printf("\n");
            };
#if SCENARIOS > 1
            /* A ranking needs only the outcomes. All its runs end in one state, so no other is stored. */
            for (node : 0 .. NODES - 1) {
                affected[node] = false; done[node] = false; lost[node] = 0; cause[node] = 0; queue[node] = 0
            };
            scenario = 0; head = 0; tail = 0; slot = 0;
#endif
            skip
        }
    };
    tail <= 1
}
