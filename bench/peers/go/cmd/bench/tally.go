package main

import "sync"

// tally counts finished work, and wakes the one waiter only when its goal is reached.
type tally struct {
	mutex   sync.Mutex
	total   report
	goal    uint64
	reached chan struct{}
	counted sync.Map
}

// addOnce counts the piece of work called name, unless it was counted before.
func (t *tally) addOnce(name any, fingerprint uint64) {
	if _, seen := t.counted.LoadOrStore(name, true); !seen {
		t.add(fingerprint)
	}
}

func (t *tally) add(fingerprint uint64) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.total.Count++
	t.total.Checksum += fingerprint
	if t.total.Count == t.goal {
		close(t.reached)
	}
}

func (t *tally) reach(goal uint64) report {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.total.Count < goal {
		reached := make(chan struct{})
		t.goal, t.reached = goal, reached
		t.mutex.Unlock()
		<-reached
		t.mutex.Lock()
	}
	return t.total
}

func (t *tally) serve() {
	serve(func(_ string, goal uint64) report { return t.reach(goal) })
}
