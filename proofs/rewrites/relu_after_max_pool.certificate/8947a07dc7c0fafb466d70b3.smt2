; Part of the proof that y (right model) equals y (left model).
; `unsat` shows: (4 <= 0) = false
(set-logic ALL)
(assert (not (= (<= 4 0) false)))
(check-sat)
