package broker

// Servers are those that the link itself uses; nodes may be sent to others.
func (l *Link) Servers() []string { return l.endpoint.Servers }
