package embedded

import "strings"

// transaction holds the commands between MULTI and EXEC. They are queued here and
// not in miniredis, so that EXEC runs them through the store's overrides.
type transaction struct {
	commands  []command
	isAborted bool
}

// executeInTransaction runs a command that arrives after MULTI.
func (s *session) executeInTransaction(cmd command) {
	tx := s.transaction
	switch cmd.name {
	case "MULTI":
		s.peer.WriteError("ERR MULTI calls can not be nested")
	case "WATCH":
		s.peer.WriteError("ERR WATCH inside MULTI is not allowed")
	case "DISCARD":
		s.endTransaction()
		s.peer.WriteOK()
	case "EXEC":
		switch isWatchIntact := s.endTransaction(); {
		case tx.isAborted:
			s.peer.WriteError("EXECABORT Transaction discarded because of previous errors.")
		case !isWatchIntact:
			s.peer.WriteNullArray()
		default:
			s.peer.WriteLen(len(tx.commands))
			for _, queued := range tx.commands {
				s.recoverAsError(func() { s.executeImmediately(queued) })
			}
		}
	default:
		if err := s.checkQueueable(cmd); err != nil {
			tx.isAborted = true
			s.peer.WriteError(err.Error())
			return
		}
		tx.commands = append(tx.commands, cmd)
		s.peer.WriteInline("QUEUED")
	}
}

// checkQueueable rejects an unknown command or a wrong argument count. Redis reports other errors in EXEC's reply.
func (s *session) checkQueueable(cmd command) error {
	if cmd.name == "SPUBLISH" { // unknown to miniredis
		cmd.name = "PUBLISH"
	}
	err := s.store.validate(cmd)
	if err != nil && (strings.HasPrefix(err.Error(), "ERR unknown") || strings.HasPrefix(err.Error(), "ERR wrong number")) {
		return err
	}
	return nil
}

// endTransaction also ends the WATCH, and reports whether the watched keys are unchanged.
func (s *session) endTransaction() bool {
	s.transaction = nil
	_, _ = s.store.query(s.peer, newCommand("MULTI"))
	reply, _ := s.store.query(s.peer, newCommand("EXEC"))
	return reply != nil
}
