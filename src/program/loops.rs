//! Finds the code that lies on a cycle of the control-flow graph.

use std::ops::Range;

use super::Analysis;

impl Analysis<'_> {
    /// The blocks of the unit that can run again without leaving it, by address.
    pub fn loop_blocks(&self) -> Vec<Range<u64>> {
        let blocks = self.blocks();
        let successors: Vec<_> = blocks.iter().map(|block| block.successors).collect();
        let marked = blocks.iter().zip(on_cycles(&successors));
        marked
            .filter(|(_, is_on_cycle)| *is_on_cycle)
            .map(|(block, _)| block.range.clone())
            .collect()
    }
}

/// Whether each node lies on a cycle. This is Tarjan's search for strongly connected components,
/// with a stack of its own, since a kernel can have a million blocks in a row.
fn on_cycles(successors: &[[Option<usize>; 2]]) -> Vec<bool> {
    const UNSEEN: usize = 0;
    const FINISHED: usize = usize::MAX;
    let mut is_on_cycle = vec![false; successors.len()];
    // The nodes whose component is not yet known, and the lowest of them that each node reaches,
    // as a position that counts from 1.
    let mut open = Vec::new();
    let mut lowest = vec![UNSEEN; successors.len()];
    // Each node of the search path, with its own position and its next edge.
    let mut path = Vec::new();
    for root in 0..successors.len() {
        path.extend((lowest[root] == UNSEEN).then_some((root, 1, 0)));
        while let Some((node, position, edge)) = path.pop() {
            if edge == 0 {
                open.push(node);
                lowest[node] = position;
            }
            if let Some(&next) = successors[node].get(edge) {
                path.push((node, position, edge + 1));
                let unseen = next.filter(|&next| lowest[next] == UNSEEN);
                path.extend(unseen.map(|next| (next, open.len() + 1, 0)));
                continue;
            }
            let reached = successors[node].iter().flatten().map(|&next| lowest[next]);
            lowest[node] = reached.fold(position, usize::min);
            if lowest[node] == position {
                let is_cycle = open.len() > position || successors[node].contains(&Some(node));
                for member in open.drain(position - 1..) {
                    (is_on_cycle[member], lowest[member]) = (is_cycle, FINISHED);
                }
            }
        }
    }
    is_on_cycle
}

#[cfg(test)]
mod tests {
    use super::on_cycles;

    fn reaches_itself(successors: &[[Option<usize>; 2]], start: usize) -> bool {
        let mut is_reached = vec![false; successors.len()];
        let mut pending = vec![start];
        while let Some(node) = pending.pop() {
            for &next in successors[node].iter().flatten() {
                if !std::mem::replace(&mut is_reached[next], true) {
                    pending.push(next);
                }
            }
        }
        is_reached[start]
    }

    #[test]
    fn a_node_is_on_a_cycle_if_it_reaches_itself() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let count = random.usize(1..14);
            let mut edge = || (random.u8(..5) < 3).then(|| random.usize(..count));
            let graph: Vec<_> = (0..count).map(|_| [edge(), edge()]).collect();
            let expected: Vec<_> = (0..count).map(|n| reaches_itself(&graph, n)).collect();
            assert_eq!(on_cycles(&graph), expected, "{graph:?}");
        }
    }
}
