; Part of the proof that y (right model) equals y (left model).
; `unsat` shows: (u0*u1*u2 = u0*u1*u2) = true
(set-logic ALL)
(declare-fun x1 () Real)
(declare-fun x2 () Real)
(assert (> x2 0.0))
(declare-fun x3 () Real)
(define-fun t1 () Real (* (* x1 x2) x3))
(assert (not (= (= t1 t1) true)))
(check-sat)
