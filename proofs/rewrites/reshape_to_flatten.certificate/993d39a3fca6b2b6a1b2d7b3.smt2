; Part of the proof that y (right model) equals y (left model).
; `unsat` shows: (u0 = u0) = true
(set-logic ALL)
(declare-fun x1 () Real)
(assert (not (= (= x1 x1) true)))
(check-sat)
