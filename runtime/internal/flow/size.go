package flow

// ValueBytes returns the size of the application's values that the envelope holds as
// JSON, which is most of a large one.
func (e *Envelope) ValueBytes() int {
	size := len(e.Data) + e.valueBytes()
	for _, caller := range e.Stack {
		size += caller.valueBytes()
	}
	for _, value := range e.Properties {
		size += len(value)
	}
	return size
}

func (c Context) valueBytes() int {
	size := len(c.State)
	for _, undo := range c.Undos {
		for _, request := range undo.Requests {
			size += len(request)
		}
	}
	return size
}
