//! How loops lie in single-entry single-exit regions.

use loopwright_cfg::{Node, Region, RegionTree};

use crate::{Loop, LoopForest};

impl<N: Node> LoopForest<N> {
    /// Whether `region` contains all of `lp`, in constant time.
    pub fn is_in_region(&self, lp: Loop, regions: &RegionTree<N>, region: Region) -> bool {
        // A cycle can only leave the region through its exit.
        regions.contains(region, self.header(lp))
            && !regions.exit(region).is_some_and(|exit| self.contains(lp, exit))
    }

    /// The largest loop around `node` that `region` contains.
    pub fn outermost_in_region(&self, node: N, regions: &RegionTree<N>, region: Region) -> Option<Loop> {
        self.ancestors(self.innermost(node)?).take_while(|&lp| self.is_in_region(lp, regions, region)).last()
    }
}
