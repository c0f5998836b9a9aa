// Package chaos checks locks, permits and acknowledged writes under faults. Worker
// processes contend and write on real servers while servers, connections and
// holders fail. docs/chaos.md lists the faults and the checks.
//
// Workers are copies of the running program, so its main or TestMain must start
// with [ServeIfWorker].
package chaos
