; Part of the proof that y (right model) equals y (left model).
; `unsat` shows: (N <= 0) = false
(set-logic ALL)
(declare-fun n1 () Int)
(assert (>= n1 1))
(assert (<= n1 9223372036854775807))
(assert (not (= (<= n1 0) false)))
(check-sat)
