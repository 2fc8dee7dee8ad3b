package live

import "github.com/nodecast/nodecast/models/dataset"

// Raised gives what raises each of some nodes' scores, strongest first, at about
// the cost of explaining one. A node that is not ranked is left out.
func (s *Service) Raised(names []string, most int) map[string][]Reason {
	v := s.view.Load()
	var ids []dataset.NodeID
	var ranked []string
	for _, name := range names {
		if n, ok := v.snapshot.Find(name); ok {
			ids, ranked = append(ids, dataset.NodeID(n.ID())), append(ranked, name)
		}
	}
	if len(ids) == 0 {
		return nil
	}
	raised := map[string][]Reason{}
	for i, reasons := range v.ranker.ExplainAll(ids) {
		for _, r := range reasons[:min(most, len(reasons))] {
			if r.Effect > 0 {
				raised[ranked[i]] = append(raised[ranked[i]], Reason{string(r.Kind), r.Name, r.Value, r.Effect})
			}
		}
	}
	return raised
}
