; Part of the proof that y (right model) equals y (left model).
; `unsat` shows: (3 <= 0) = false and (C <= 0) = false
(set-logic ALL)
(declare-fun n1 () Int)
(assert (>= n1 1))
(assert (<= n1 9223372036854775807))
(assert (not (and (= (<= 3 0) false) (= (<= n1 0) false))))
(check-sat)
