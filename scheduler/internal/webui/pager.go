package webui

import "strconv"

const (
	// rowsParam numbers the pages of a table, and nodesParam those of the nodes that are asked.
	rowsParam  = "page"
	nodesParam = "batch"

	rowsPerPage = 50
)

// pager says which part of a list is shown, and links to the parts around it.
type pager struct {
	Of                 string
	First, Last, Total int
	Previous, Next     string
}

// cut takes the part of all that param asks for. Lists shrink, so a number past the end gives the last.
func cut[T any](v *visit, param, of string, size int, all []T) ([]T, pager) {
	last := max(1, (len(all)+size-1)/size)
	number, _ := strconv.Atoi(v.Asked(param))
	number = min(max(number, 1), last)
	s := pager{Of: of, First: (number-1)*size + 1, Last: min(number*size, len(all)), Total: len(all)}
	if number > 1 {
		s.Previous = v.With(param, strconv.Itoa(number-1))
	}
	if number < last {
		s.Next = v.With(param, strconv.Itoa(number+1))
	}
	return all[s.First-1 : s.Last], s
}
