package fleet

// ByID is Find for a node whose number is known.
func (s *Snapshot) ByID(id ID) (Node, bool) { return Node{s, id}, id >= 0 && s.ranking.Has(id) }
