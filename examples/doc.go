// Package examples holds runnable apps, one in each directory, and the tests that run them.
package examples
